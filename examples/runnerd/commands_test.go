package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestValidateCallsNothingAndReadsNoCredential(t *testing.T) {
	s := newSite(t, strings.Replace(linuxPool, "github-token", "absent", 1)+"\nauth: {tokenFile: absent}")
	out := expect(t, 0, "validate", "--config", s.path)
	assert.Contains(t, out, "scaleSet: linux")
	assert.Contains(t, out, "valid, with 1 pool")
	assert.Empty(t, s.github.Record().Calls)

	s.configure(linuxPool + "\n    mni: 1\n    spare: many")
	assert.Regexp(t, `:9: pools\[0\].mni: .*"min"\?\n.*:10: pools\[0\].spare: `, expect(t, 1, "validate", "--config", s.path))
}

func TestWhyExplainsAPoolWhoseRunnersFail(t *testing.T) {
	s := newSite(t, strings.Replace(linuxPool, "$SELF, stand-in, github", `sh, -c, "printf 'no \\033]0;licence\\n'; exit 3"`, 1))
	d := s.start()
	s.github.Queue(githubtest.Job{Labels: []string{"linux"}})
	eventually(t, func(t *assert.CollectT) { assert.NotEmpty(t, d.manager.Status().Pool("linux").Failures) })

	out := s.ask(0, "why", "linux")
	assert.Regexp(t, `(?s)^linux is failing: 1 job waits.*Wants +1 runner.*Has .*Do .*Cause +exited.*exit code 3.*\| no .*licence`, out)
	assert.NotContains(t, out, "\033")
	assert.Regexp(t, `linux +failing +1 `, s.ask(0, "status"))
	assert.Contains(t, s.ask(1, "why", "linx"), `no pool "linx": the daemon has linux`)

	var status struct{ Pools []map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal(request(d.server.Main, "GET", "http://localhost/api/status", "").Body.Bytes(), &status))
	for _, field := range []string{"name", "health", "reason", "waiting", "desired", "runners", "failures"} {
		assert.Contains(t, status.Pools[0], field)
	}
	var pool runner.PoolStatus
	require.NoError(t, json.Unmarshal([]byte(s.ask(0, "why", "linux", "--json")), &pool))
	assert.Equal(t, 3, *pool.Failures[0].ExitCode)
}

func TestAJobsTextCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	printDiagnosis(&out, &runner.Diagnosis{Cause: "c", Message: "a\n✓ forged\x1b[2J", LogTail: []string{"b\r\u009b\u202e\n✓"}})
	assert.Equal(t, "  Cause     c: a ✓ forged�[2J\n    | b��� ✓\n", out.String())
}

func TestDrainWaitsForTheJobAndResumeEndsIt(t *testing.T) {
	s := newSite(t, linuxPool)
	s.start()
	job := s.holdJob()
	out, status := begin(t.Context(), s.to("drain", "linux")...)
	out.await(t, "the pool is draining")
	assert.Contains(t, s.ask(0, "resume", "linux"), "linux is active")
	require.Equal(t, 1, <-status)
	assert.Contains(t, out.String(), "put back to work")

	assert.Contains(t, s.ask(0, "pause", "linux"), "linux is paused")
	assert.Contains(t, s.ask(0, "drain", "linux", "--no-wait"), "the pool is draining")
	s.github.Finish(job)
	assert.Contains(t, s.ask(0, "drain", "linux"), "linux has drained")
	s.assertClean()
	assert.Contains(t, s.ask(1, "drain", "a/b?c"), `no pool "a/b?c"`)
}

func TestWaitingForADrainNeverUndoesAResume(t *testing.T) {
	d := newSite(t, directPools+withToken).start()
	post := func(action string) int {
		return request(d.server.Main, http.MethodPost, "/api/pools/tools/"+action, "", "Authorization", "Bearer "+apiToken).Code
	}
	for range 50 {
		require.Contains(t, []int{http.StatusOK, http.StatusAccepted}, post("drain"))
		var waiters sync.WaitGroup
		var resumed atomic.Bool
		for range 8 {
			waiters.Go(func() {
				for !resumed.Load() {
					post("drain?wait")
				}
			})
		}
		assert.Equal(t, http.StatusOK, post("resume"))
		resumed.Store(true)
		waiters.Wait()
		require.Equal(t, runner.ModeActive, d.manager.Status().Pool("tools").Mode)
	}
}

func TestReloadReturnsTheMistakes(t *testing.T) {
	s := newSite(t, linuxPool)
	d := s.start()
	s.configure(linuxPool + "\nlookInterval: 1s")
	assert.Contains(t, s.ask(1, "reload"), "lookInterval: cannot change in a reload")
	assert.Contains(t, request(d.server.Main, "GET", "/metrics", "").Body.String(), "runnerd_reload_failed 1")
	s.configure(linuxPool + scalrPool)
	assert.Contains(t, s.ask(0, "reload"), "with 2 pools")
}

func TestMistakesOfUseNameTheMend(t *testing.T) {
	s := newSite(t, linuxPool)
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	assert.Contains(t, expect(t, 1, "status", "--addr", other.URL+"/"), "check that --addr is runnerd's")
	assert.Contains(t, expect(t, 1, "status", "--addr", "ftp://a"), "--addr is not an address")
	assert.Contains(t, expect(t, 1, "why"), "name one pool")
	assert.Contains(t, expect(t, 1, "run", "--log-format", "xml"), "give text or json")
	assert.Contains(t, expect(t, 1, "doctor", "--config", s.path, "linx"), `no pool "linx"`)

	s.writeFile("runnerd.yaml", "{name: a, pools: [], listen: '"+other.Listener.Addr().String()+"'}")
	cmd, out := spawn(t, nil, "run", "--config", s.path)
	require.Error(t, cmd.Wait())
	assert.Contains(t, out.String(), "set listen to another")
}

func TestCompletionOffersTheDaemonsPools(t *testing.T) {
	s := newSite(t, linuxPool+infraPool)
	s.start()
	assert.Contains(t, expect(t, 0, "__complete", "why", "--addr", s.address, ""), "linux\ninfra\n")
	assert.Contains(t, expect(t, 0, "completion", "bash"), "__start_runnerd")
	assert.True(t, json.Valid([]byte(expect(t, 0, "schema"))))
	assert.Regexp(t, `^runnerd \S+, go`, expect(t, 0, "version"))
}

func TestDrainOfARunnerSparesItsJobAndAbortKillsIt(t *testing.T) {
	s := newSite(t, directPools+withToken)
	d := s.start()
	tools := func() runner.PoolStatus { return d.manager.Status().Pool("tools") }
	_, job := begin(t.Context(), s.to("exec", "tools", "--", "sleep", "600")...)
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, 1, tools().Count(runner.StateBusy)) })
	name := tools().Runners[0].Name
	out, drain := begin(t.Context(), s.to("drain", name)...)
	out.await(t, "it was told to drain")
	assert.Empty(t, job, "the job has ended")
	assert.Equal(t, runner.ModeActive, tools().Mode)

	assert.Contains(t, s.ask(0, "abort", name), "told to abort")
	assert.NotZero(t, <-job)
	assert.Zero(t, <-drain)
	assert.Contains(t, out.String(), name+" is gone")
	assert.Equal(t, runner.CauseAborted, tools().Failures[0].Cause)
	assert.Contains(t, s.ask(1, "abort", "tools"), `no runner "tools"`)
	assert.Contains(t, request(d.server.Main, "GET", "/metrics", "").Body.String(), "runnerd_log_lines_dropped_total 0")
}

func TestWhyShowsAStallObstaclesAndRepeats(t *testing.T) {
	var out strings.Builder
	printWhy(&out, time.Time{}, runner.PoolStatus{
		Name: "linux", Stalled: true, Failures: []runner.Failure{{Repeats: 19}},
		Queue: []runner.QueuedJob{{Job: runner.Job{ID: "6"}}, {Job: runner.Job{ID: "7"}, Obstacle: "it needs\ngpu"}},
	})
	assert.Regexp(t, `(?s)^linux is stalled.*1 job cannot run here:\n  7: it needs gpu\n.*Repeats +19 earlier runners`, out.String())
}

func TestLogsShowsAndFollowsARunner(t *testing.T) {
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
}

func TestAFailingPoolFailsTheCheckAndKeepsItsRunnersLastWords(t *testing.T) {
	s := newSite(t, linuxPool)
	d := s.start()
	s.ask(0, "status", "--check")

	s.configure(linuxPool + strings.Replace(infraPool, "[$SELF, stand-in, terraform]", "[sh, -c, 'echo last words; exit 3']", 1) + warm)
	s.ask(0, "reload")
	s.awaitStatus(func(s api.Status) bool { return s.Pool("infra").Health == runner.HealthFailing })
	s.ask(1, "status", "--check")
	// The next runner that fails alike takes this one's place among the failures, at any moment.
	eventually(t, func(t *assert.CollectT) {
		failures := d.manager.Status().Pool("infra").Failures
		require.NotEmpty(t, failures)
		out, exit := begin(s.t.Context(), s.to("logs", failures[0].Runner)...)
		require.Zero(t, <-exit, "%s", out)
		assert.Contains(t, out.String(), "last words")
	})
}
