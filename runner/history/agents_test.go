package history

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// agentScene is a scene whose pool has one reusable agent of HCP Terraform.
type agentScene struct {
	*scene
	server  *terraformtest.Server
	backend *runnertest.Backend
	// results holds the true result of each job, by its ID.
	results map[string]runner.Result
}

func newAgentScene(t *testing.T, db *source) *agentScene {
	s := &agentScene{scene: newScene(t, db, fake.Config{}), results: map[string]runner.Result{}}
	s.server = terraformtest.NewServer(terraformtest.Config{AgentPools: []string{"infra"}})
	s.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{s.server}})
	t.Cleanup(s.backend.Close)
	s.pool.Backend, s.pool.Reusable, s.pool.Min, s.pool.Max = s.backend, true, 1, 1
	return s
}

// start makes a new provider, as a new process would.
func (s *agentScene) start() {
	client, err := terraform.NewClient(terraform.Config{
		URL: "https://terraform.test", Organization: terraformtest.DefaultOrganization,
		Token: registration.FromValue(terraformtest.DefaultToken), Transport: s.server.Transport(),
	})
	require.NoError(s.t, err)
	s.pool.Provider, err = client.NewAgentPool(terraform.AgentPoolConfig{Name: "infra"})
	require.NoError(s.t, err)
	s.scene.start()
}

// serve has the agent serve count plans of five seconds each.
func (s *agentScene) serve(count int, result runner.Result) {
	for range count {
		run := terraformtest.Run{AgentPool: "infra", PlanOnly: true, FailPlan: result == runner.ResultFailed, Duration: 5 * time.Second}
		s.results[s.server.Queue(run)+"/plan"] = result
	}
	time.Sleep(time.Duration(count) * 10 * time.Second)
}

// recorded returns each job's result, and counts the jobs that lack a time.
func (s *agentScene) recorded() (results map[string]runner.Result, incomplete int) {
	results = map[string]runner.Result{}
	for _, job := range jobsOf(s.t, s.history, JobQuery{}) {
		if job.Result == "" {
			job.ID = "running" // An adopted agent's may have no ID yet.
		}
		assert.NotContains(s.t, results, job.ID, "recorded twice")
		if results[job.ID] = job.Result; job.Incomplete {
			incomplete++
			assert.Zero(s.t, job.StartedAt)
		}
	}
	return results, incomplete
}

func TestJobsThatAnAgentServedUnseenAreRecordedOnce(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newAgentScene(t, db)
		s.start()
		time.Sleep(time.Minute)
		s.serve(2, runner.ResultFailed)
		s.kill()
		s.serve(3, runner.ResultFailed)
		s.serve(12, runner.ResultSucceeded)
		s.server.Queue(terraformtest.Run{AgentPool: "infra", PlanOnly: true, Hold: true})
		s.results["running"] = ""
		time.Sleep(time.Second)

		for range 3 {
			s.start()
			ends, cancel := s.manager.Subscribe(runner.EventJobEnded)
			time.Sleep(time.Minute)
			results, incomplete := s.recorded()
			assert.Equal(t, s.results, results)
			assert.Equal(t, 15, incomplete)
			usage := usageOf(t, s.history, UsageQuery{})[0]
			assert.EqualValues(t, 17, usage.Jobs)
			assert.EqualValues(t, 5, usage.Failed)

			pool := s.manager.Status().Pool("linux")
			assert.Equal(t, 1, pool.Count(runner.StateBusy))
			assert.Empty(t, pool.Failures)
			assert.Empty(t, ends, "metrics would count these")
			cancel()
			s.kill()
		}
	})
}

func TestJobsOfAnAgentThatEndedUnseenAreRecorded(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newAgentScene(t, db)
		s.start()
		time.Sleep(time.Minute)
		s.kill()
		s.serve(4, runner.ResultSucceeded)
		s.backend.Kill(s.server.Agents("infra")[0].Name, nil)
		s.start()
		time.Sleep(5 * time.Minute)
		results, _ := s.recorded()
		assert.Equal(t, s.results, results)
	})
}

var agentSeeds = flag.Int("history.seeds", 20, "how many histories of a reusable agent to try")

func TestEachBriefJobOfAnAgentIsRecordedOnceAcrossKills(t *testing.T) {
	for seed := range uint64(*agentSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onDatabases(t, func(t *testing.T, db *source) { newAgentScene(t, db).serveThroughKills(seed) })
		})
	}
}

// serveThroughKills kills Manager after Manager while the service lies and fails, and the agent's log is slow to open.
func (s *agentScene) serveThroughKills(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 2))
	upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
	mendService := s.server.Inject(terraformtest.Fault{Effect: terraformtest.ErrorBefore, Status: http.StatusBadGateway, Probability: 0.05})
	for round := range 8 {
		mend := s.backend.Faults().Inject(fault.Log, 1000, fault.Fault{Delay: max(0, upTo(10*time.Second)-5*time.Second)})
		if s.start(); round == 0 {
			time.Sleep(upTo(10 * time.Second))
		}
		for range 3 {
			s.server.SetLies(terraformtest.Lies{BusyAsIdle: random.IntN(4) == 0, EmptyAgentList: random.IntN(4) == 0})
			for range random.IntN(4) {
				s.results[s.server.Queue(terraformtest.Run{AgentPool: "infra", PlanOnly: true, Duration: upTo(4 * time.Second)})+"/plan"] = runner.ResultSucceeded
			}
			time.Sleep(upTo(5 * time.Second))
		}
		s.kill()
		mend()
		time.Sleep(upTo(5 * time.Second))
	}
	mendService()
	s.server.SetLies(terraformtest.Lies{})
	s.start()
	time.Sleep(5 * time.Minute)
	var ids []string
	for _, job := range jobsOf(s.t, s.history, JobQuery{}) {
		ids = append(ids, job.ID)
		assert.NotEmpty(s.t, job.Result, job.ID)
	}
	assert.ElementsMatch(s.t, slices.Collect(maps.Keys(s.results)), ids)
	assert.Equal(s.t, len(ids), usageOf(s.t, s.history, UsageQuery{})[0].Jobs)
}
