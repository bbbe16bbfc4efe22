package main

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	warm        = "\n    min: 1"
	withElector = "\nelector: {process: {dir: locks}}"
)

func stopDaemon(t *testing.T, cmd *exec.Cmd) {
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait())
}

// awaitStatus returns the first status of which done approves.
func (s *site) awaitStatus(done func(api.Status) bool) (status api.Status) {
	s.t.Helper()
	eventually(s.t, func(t *assert.CollectT) {
		out, exit := begin(s.t.Context(), s.to("status", "--json")...)
		require.Zero(t, <-exit, "%s", out)
		status = api.Status{}
		require.NoError(t, json.Unmarshal([]byte(out.String()), &status))
		assert.True(t, done(status), "%s", out)
	})
	return status
}

func (s *site) awaitIdle(pool string) (name string) {
	s.t.Helper()
	return s.awaitStatus(func(s api.Status) bool { return s.Pool(pool).Count(runner.StateIdle) == 1 }).Pool(pool).Runners[0].Name
}

func (s *site) stateFile() string {
	files, _ := filepath.Glob(filepath.Join(s.dir, "state", "*-state.json"))
	require.Len(s.t, files, 1)
	return files[0]
}

func TestAPoolDroppedWhileTheDaemonWasDownIsDrained(t *testing.T) {
	s := newSite(t, linuxPool+infraPool+warm+scalrPool+warm)
	first, _ := s.spawnDaemon()
	job := s.holdJob()
	s.awaitIdle("infra")
	s.awaitIdle("scalr")
	stopDaemon(t, first)
	stored, err := os.ReadFile(s.stateFile())
	require.NoError(t, err)
	assert.NotContains(t, string(stored), githubtest.DefaultToken)

	s.configure(" []")
	s.start()
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 1 && s.Pool("linux").Mode == runner.ModeDraining })
	assert.Contains(t, s.ask(1, "resume", "linux"), "has left the config")
	s.github.Finish(job)
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 0 })
	assert.Equal(t, "success", s.github.Job(job).Conclusion)
	s.assertClean()
	eventually(t, func(t *assert.CollectT) {
		stored, _ := os.ReadFile(s.stateFile())
		assert.JSONEq(t, `{"version": 1}`, string(stored))
	})
}

func TestAMovedPoolServesItsNewPlaceAndCleansItsOldOne(t *testing.T) {
	t.Parallel()
	for name, moved := range map[string]string{
		"provider": strings.Replace(linuxPool, `/acme"`, `/acme/app", scaleSet: provider`, 1),
		"backend":  strings.Replace(linuxPool, "$HERE", "{process: {dir: elsewhere, minFreeBytes: 0}}", 1),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, linuxPool+"\n    spare: 1")
			first, _ := s.spawnDaemon()
			job := s.holdJob()
			s.awaitIdle("linux")
			stopDaemon(t, first)

			s.configure(moved)
			s.start()
			status := s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 1 })
			assert.Len(t, status.Leftovers[0].Runners, 1, "the idle one went with the old settings")
			s.github.Queue(githubtest.Job{Labels: []string{map[string]string{"provider": "provider", "backend": "linux"}[name]}, Repository: "acme/app"})
			awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 1 && r.Running == 1 })

			s.github.Finish(job)
			s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 0 })
			s.ask(0, "drain", "linux")
			assert.Equal(t, "success", s.github.Job(job).Conclusion)
			s.assertClean()
		})
	}
}

func TestABackendThatAReloadTookOutIsStillCleanedAfterARestart(t *testing.T) {
	const old, kept = "\n      - {name: old, process: {dir: runners, minFreeBytes: 0}}", "\n      - {name: kept, process: {dir: kept, minFreeBytes: 0}}"
	on := func(backends string) string {
		return strings.Replace(linuxPool, "backend: $HERE", "backends:"+backends, 1) + withToken
	}
	s := newSite(t, on(old+kept))
	kill := s.startChild()
	job := s.holdJob()
	s.configure(on(kept))
	s.ask(0, "reload")
	kill()

	s.start()
	s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 1 })
	s.github.Finish(job)
	s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 0 })
	assert.Equal(t, "success", s.github.Job(job).Conclusion)
	s.assertClean()
}

func TestWhatCannotBeDrainedIsNamedWithTheCommandThatClearsIt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*site) error{
		"the credential is gone": func(s *site) error { return os.Remove(filepath.Join(s.dir, "github-token")) },
		"the state is lost":      func(s *site) error { return os.Remove(s.stateFile()) },
		"the state is corrupt":   func(s *site) error { return os.Truncate(s.stateFile(), 40) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, linuxPool+warm+infraPool)
			first, _ := s.spawnDaemon()
			left := s.awaitIdle("linux")
			stopDaemon(t, first)
			require.NoError(t, lose(s))

			s.configure(infraPool)
			assert.Contains(t, expect(t, 0, "doctor", "--no-trial", "--config", s.path), "runnerd clear linux")
			s.start()
			s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 1 })
			assert.Contains(t, s.ask(0, "status"), "runnerd clear linux")
			assert.DirExists(t, filepath.Join(s.dir, "runners", left))

			assert.Contains(t, s.ask(1, "clear", "infra"), "is in the config")
			assert.Contains(t, s.ask(0, "clear", "linux"), "Removed 1 runner")
			assert.NoDirExists(t, filepath.Join(s.dir, "runners", left))
			assert.NotContains(t, s.ask(0, "status"), "linux")
		})
	}
}

func TestPausesComeFromTheFileOrOutliveARestart(t *testing.T) {
	s := newSite(t, linuxPool+infraPool+warm+"\n    paused: true")
	first, _ := s.spawnDaemon()
	s.awaitStatus(func(s api.Status) bool { return s.Pool("infra").Mode == runner.ModePaused })
	assert.Contains(t, s.ask(1, "resume", "infra"), "as the config says")
	s.ask(0, "pause", "linux")
	stopDaemon(t, first)

	s.start()
	assert.Zero(t, s.terraform.Record().Tokens)
	s.configure(linuxPool + infraPool + warm)
	s.ask(0, "reload")
	s.awaitIdle("infra")
	s.awaitStatus(func(s api.Status) bool { return s.Pool("linux").Mode == runner.ModePaused })
	assert.Contains(t, s.ask(0, "resume", "linux"), "linux is active")
	s.ask(0, "drain", "infra")
}

func TestAStateDirectoryThatCannotBeWrittenCostsAWarning(t *testing.T) {
	s := newSite(t, linuxPool)
	s.writeFile("state", "a file is in the way")
	_, log := s.spawnDaemon()
	log.await(t, "running without a state directory")
	s.awaitStatus(func(s api.Status) bool { return s.Mode == runner.ModeActive })
	s.ask(0, "pause", "linux")
}

func TestAWatchedFileIsAppliedWhenItsLinkIsSwapped(t *testing.T) {
	s := newSite(t, linuxPool)
	written := s.path
	swap := func(version, pools string) {
		s.configure(pools)
		require.NoError(t, os.Rename(written, filepath.Join(s.dir, version)))
		require.NoError(t, os.Symlink(version, filepath.Join(s.dir, "next")))
		require.NoError(t, os.Rename(filepath.Join(s.dir, "next"), s.path))
	}
	s.path = filepath.Join(s.dir, "mounted.yaml")
	swap("1", linuxPool)
	s.spawnDaemon("--watch")
	swap("2", linuxPool+"\n    spaer: 1")
	s.awaitStatus(func(s api.Status) bool { return s.Reload != nil && len(s.Reload.Errors) > 0 })
	swap("3", linuxPool+infraPool)
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 2 && len(s.Reload.Errors) == 0 })
}

func TestANewLeaderServesTheFileAndThePauses(t *testing.T) {
	s := newSite(t, linuxPool+scalrPool+withElector)
	leader, _ := s.spawnDaemon()
	s.awaitStatus(func(s api.Status) bool { return s.Mode == runner.ModeActive })
	standby := s.start()
	s.configure(linuxPool + infraPool + warm + withElector)
	s.ask(0, "reload")
	s.ask(0, "pause", "linux")
	agent := s.awaitIdle("infra")
	stopDaemon(t, leader)

	assert.Equal(t, agent, s.awaitIdle("infra"))
	assert.Equal(t, runner.ModePaused, standby.manager.Status().Pool("linux").Mode)
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 2 })
	s.ask(0, "drain", "infra")
}

func TestAStandbyGivesTheLeadersAnswerOrSaysThatItCannot(t *testing.T) {
	hooked := strings.Replace(infraPool, "tokenFile:", "webhook: {secretFile: api-token}, tokenFile:", 1)
	s := newSite(t, linuxPool+hooked+directPools+withToken+withElector+"\nwebhookListen: 127.0.0.1:0")
	leader := s.start()
	s.awaitStatus(func(s api.Status) bool { return s.Mode == runner.ModeActive })
	standby := s.start()
	assert.Equal(t, "standby\n", request(standby.server.Main, "GET", "/readyz", "").Body.String())

	job := s.holdJob()
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, s.ask(0, "why", "linux"), "1 busy") })
	s.github.Finish(job)
	assert.Contains(t, s.ask(0, "exec", "tools", "--", "echo", "through"), "through")
	s.ask(0, "pause", "infra")
	assert.Equal(t, runner.ModePaused, leader.manager.Status().Pool("infra").Mode)
	for i, probe := range [][2]string{{"GET", "/"}, {"POST", "/webhooks/infra"}} {
		ask := func(d *daemon) int {
			return request([]http.Handler{d.server.Main, d.server.Webhooks}[i], probe[0], probe[1], "{}", "Authorization", "Bearer "+apiToken).Code
		}
		assert.Equal(t, ask(leader), ask(standby), probe)
	}
	assert.Equal(t, http.StatusUnauthorized, request(standby.server.Main, "GET", "/api/status", "").Code)

	leader.server.Main.Close()
	assert.Contains(t, s.ask(1, "status"), "on standby, and cannot reach the leader")
}

func TestLogsShowsAndFollowsARunnerAndStatusChecksForFailingPools(t *testing.T) {
	s := newSite(t, linuxPool)
	s.start()
	job := s.holdJob()
	name := s.awaitStatus(func(s api.Status) bool { return len(s.Pool("linux").Runners) == 1 }).Pool("linux").Runners[0].Name
	followed, status := begin(t.Context(), s.to("logs", name, "--follow")...)
	followed.await(t, "Running job")
	assert.Equal(t, 1, strings.Count(s.ask(0, "logs", name, "--tail", "1"), "\n"))
	s.github.Finish(job)
	assert.Zero(t, <-status, "%s", followed)
	assert.Contains(t, followed.String(), "completed with result")
	assert.Contains(t, s.ask(1, "logs", "nobody"), `runner "nobody" has no log`)
	s.ask(0, "status", "--check")

	s.configure(linuxPool + strings.Replace(infraPool, "[$SELF, stand-in, terraform]", "[sh, -c, 'echo last words; exit 3']", 1) + warm)
	s.ask(0, "reload")
	failing := s.awaitStatus(func(s api.Status) bool { return s.Pool("infra").Health == runner.HealthFailing })
	s.ask(1, "status", "--check")
	assert.Contains(t, s.ask(0, "logs", failing.Pool("infra").Failures[0].Runner), "last words")
}

func TestTheAlertsNameMetricsThatTheDaemonServes(t *testing.T) {
	served := request(newSite(t, " []").start().server.Main, "GET", "/metrics", "").Body.String()
	names := regexp.MustCompile(`runnerd_\w+`).FindAllString(readText(t, "../../runner/metrics/alerts.yaml"), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, served, "\n"+name+" ")
	}
}
