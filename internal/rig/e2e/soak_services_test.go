//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
)

// missedAfter is how soon the services miss a runner that died. Their own waits are minutes.
const missedAfter = 2 * time.Second

// soakService is a fake service, as the soak uses it.
type soakService interface {
	http.Handler
	Inject(fakeserver.Fault) (remove func())
	// pool returns the daemon's pool that serves this, at url.
	pool(url string) soakPool
	// queue queues a job that takes so long or, if held, until its release.
	queue(duration time.Duration, held bool) soakJob
	// lie replaces the lies that the service tells.
	lie(lies)
	// missRunner is told of each runner that the soak has killed.
	missRunner(name string)
	// remains names the registrations and tokens that exist. Shared tokens count only once drained.
	remains(drained bool) []string
	// mistakes describes the calls that no correct client makes.
	mistakes() []string
}

// soakPool is the part of a pool's config that depends on its service.
type soakPool struct {
	// Name is also that of the scale set or the agent pool, and Role is the stand-in's.
	Name, Role, Provider string
	// Real has GitHub's own runner in the stand-in's place.
	Reusable, Real bool
	Max            int
}

// lies are what a service misreports. The zero value is the truth.
type lies struct {
	// idle shows busy runners as idle. absent shows all as offline, or lists none.
	idle, absent bool
	skew         time.Duration
}

type soakJob struct {
	fate    func() fate
	release func()
}

// fate is a service's own account of a job.
type fate struct {
	// run is set where a runner may serve several.
	runner, run string
	// lost says that the job ended otherwise than in success, which each would reach if left alone.
	ended, lost        bool
	startedAt, endedAt time.Time
}

func (f fate) String() string {
	return fmt.Sprintf("the job on %s from %s to %s", f.runner, f.startedAt.Format(time.StampMilli), f.endedAt.Format(time.StampMilli))
}

type soakGitHub struct {
	*githubtest.Server
	name string
	real bool
}

func newSoakGitHub(t testing.TB, name string) soakGitHub {
	server := githubtest.NewServer(githubtest.Config{Seed: *soakSeed, SessionTimeout: missedAfter / 2, LostRunnerTimeout: missedAfter})
	t.Cleanup(server.Close)
	return soakGitHub{Server: server, name: name}
}

func (s soakGitHub) pool(url string) soakPool {
	return soakPool{Name: s.name, Role: "github", Real: s.real, Provider: `github: {url: "` + url + `/acme", tokenEnv: GITHUB_TOKEN}`}
}

func (s soakGitHub) queue(duration time.Duration, held bool) soakJob {
	id := s.Queue(githubtest.Job{Labels: []string{s.name}, Steps: []string{"true"}, Duration: duration, Hold: held})[0]
	return soakJob{
		release: func() { s.Finish(id) },
		fate: func() fate {
			job := s.Job(id)
			return fate{runner: job.Runner, ended: job.Status == "completed", lost: job.Conclusion != "success", startedAt: job.StartedAt, endedAt: job.CompletedAt}
		},
	}
}

func (s soakGitHub) lie(l lies) {
	s.SetLies(githubtest.Lies{BusyAsIdle: l.idle, Offline: l.absent, Skew: l.skew})
}

// missRunner saves the minute that the server waits for a runner that died between two calls.
func (s soakGitHub) missRunner(name string) { _ = s.Crash(name) }

func (s soakGitHub) remains(bool) (names []string) {
	for _, r := range s.Record().Runners {
		names = append(names, "the registration of "+r.Name)
	}
	return names
}

func (s soakGitHub) mistakes() []string { return s.Record().Mistakes }

// agentPoolService is the part of a soakService that the services with agent pools do not need.
type agentPoolService struct{}

func (agentPoolService) missRunner(string)  {}
func (agentPoolService) mistakes() []string { return nil }

const planned = "planned_and_finished"

type soakTerraform struct {
	*terraformtest.Server
	agentPoolService
	name string
	// rotating agents serve many jobs, and share a token that is replaced every few seconds.
	rotating bool
}

func newSoakTerraform(name string, rotating bool) soakTerraform {
	// The limits are raised to save real time.
	return soakTerraform{name: name, rotating: rotating, Server: terraformtest.NewServer(terraformtest.Config{
		AgentPools: []string{name}, Seed: *soakSeed, UnknownAfter: missedAfter, RequestsPerSecond: 1000, RunListsPerMinute: 1000,
	})}
}

func (s soakTerraform) pool(url string) soakPool {
	settings := `address: "` + url + `", organization: acme, tokenEnv: TERRAFORM_TOKEN, pollInterval: 300ms, agentPool: ` + s.name
	if s.rotating {
		settings += ", sharedToken: true, rotateAfter: 3s"
	}
	return soakPool{Name: s.name, Role: "terraform", Provider: "terraform: {" + settings + "}", Reusable: s.rotating}
}

func (s soakTerraform) queue(duration time.Duration, held bool) soakJob {
	id := s.Queue(terraformtest.Run{AgentPool: s.name, PlanOnly: true, Duration: duration, Hold: held})
	return soakJob{
		release: func() { s.Finish(id) },
		fate: func() fate {
			run := s.RunState(id)
			plan := run.Jobs[0]
			return fate{runner: plan.Agent, run: id, ended: !plan.EndedAt.IsZero(), lost: run.Status != planned, startedAt: plan.StartedAt, endedAt: plan.EndedAt}
		},
	}
}

func (s soakTerraform) lie(l lies) {
	s.SetLies(terraformtest.Lies{BusyAsIdle: l.idle, EmptyAgentList: l.absent, Skew: l.skew})
}

func (s soakTerraform) remains(drained bool) (names []string) {
	for _, token := range s.AgentTokens(s.name) {
		if drained || !s.rotating {
			names = append(names, "the token "+token.Description)
		}
	}
	for _, agent := range s.Agents(s.name) {
		names = append(names, "the agent "+agent.Name)
	}
	return names
}

type soakScalr struct {
	*scalrtest.Server
	agentPoolService
}

func newSoakScalr() soakScalr {
	return soakScalr{Server: scalrtest.NewServer(scalrtest.Config{AgentPools: []string{"scalr"}, Seed: *soakSeed, OfflineAfter: missedAfter})}
}

func (soakScalr) pool(url string) soakPool {
	settings := `url: "` + url + `", agentPool: scalr, tokenEnv: SCALR_TOKEN, pollInterval: 300ms, requestsPerMinute: 6000`
	return soakPool{Name: "scalr", Role: "scalr", Provider: "scalr: {" + settings + "}"}
}

func (s soakScalr) queue(duration time.Duration, held bool) soakJob {
	id := s.Queue(scalrtest.Run{AgentPool: "scalr", PlanOnly: true, Duration: duration, Hold: held})
	return soakJob{
		release: func() { s.Finish(id) },
		fate: func() fate {
			run := s.RunState(id)
			plan := run.Jobs[0]
			return fate{runner: plan.Agent, ended: !plan.EndedAt.IsZero(), lost: run.Status != planned, startedAt: plan.StartedAt, endedAt: plan.EndedAt}
		},
	}
}

func (s soakScalr) lie(l lies) {
	s.SetLies(scalrtest.Lies{BusyAsIdle: l.idle, EmptyAgentList: l.absent, Skew: l.skew})
}

func (s soakScalr) remains(bool) (names []string) {
	for _, token := range s.AgentTokens("scalr") {
		names = append(names, "the token "+token.Description)
	}
	for _, agent := range s.Agents("scalr") {
		names = append(names, "the agent "+agent.Name)
	}
	return names
}
