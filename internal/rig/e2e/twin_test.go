//go:build linux

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

// observation is what a runner printed, and what the Manager and GitHub made of it.
type observation struct {
	// Output lacks the diagnostics, blank lines and times.
	Output []string
	// Exit is the exit code, or stillRunning for a runner that never exits.
	Exit int
	// Cause and CrashCode are of the Manager's diagnosis. CrashCode is set if it differs from Exit.
	Cause     runner.Cause
	CrashCode int
	// Conclusion and Killed are GitHub's word on the job.
	Conclusion string
	Killed     bool
}

const (
	stillRunning = -1
	signalled    = 143
)

type scenario struct {
	// play returns once the runners that it started are bound to end.
	play func(*twin)
	want observation
	// runners is how many are observed. Zero means one.
	runners int
}

const (
	connected  = "√ Connected to GitHub"
	leftWell   = "Runner listener exit with 0 return code, stop the service, no retry needed."
	terminated = "Runner listener exit with terminated error, stop the service, no retry needed."
	exiting    = "Exiting runner..."
)

func idleThen(lines ...string) []string {
	return append([]string{connected, "Current runner version: 'VERSION'", "Listening for Jobs"}, lines...)
}

func busyThen(lines ...string) []string { return append(idleThen("Running job: build"), lines...) }

func jobEnded(result string, written ...string) []string {
	return append(busyThen(written...), "Job build completed with result: "+result, "√ Removed .credentials", "√ Removed .runner", leftWell, exiting)
}

var (
	passed  = observation{Output: jobEnded("Succeeded"), Conclusion: "success"}
	removed = observation{Output: idleThen("An error occurred: Runner not found", terminated, exiting)}
	forged  = []string{"An error occurred: Runner version v1 is deprecated and cannot receive messages.", "Exiting with unknown error code: 137"}
)

// A step's parent is the worker, whose parent is the listener.
const listenerPID = `$(cut -d' ' -f4 /proc/$PPID/stat)`

var scenarios = map[string]scenario{
	"Pass": {want: passed, play: func(w *twin) {
		w.work(1, githubtest.Job{Steps: []string{`seq -f %01000.0f 3000`}}) // A log that is uploaded in two blocks.
	}},
	"Fail": {
		want: observation{Output: jobEnded("Failed"), Cause: runner.CauseJobFailed, Conclusion: "failure"},
		play: func(w *twin) { w.work(1, githubtest.Job{Fail: true}) },
	},
	"Cancel": {
		want: observation{Output: jobEnded("Canceled"), Conclusion: "cancelled"},
		play: func(w *twin) {
			w.work(1, githubtest.Job{Hold: true})
			w.awaitHeld(1)
			w.service.Cancel(w.jobs[0])
		},
	},
	"FiveAtOnce": {want: passed, runners: 5, play: func(w *twin) {
		w.pool.Max = 5
		w.work(5, githubtest.Job{Hold: true})
		w.awaitHeld(5)
		w.finish()
	}},
	"Drain": {want: passed, play: func(w *twin) {
		w.work(1, githubtest.Job{Hold: true})
		w.awaitHeld(1)
		var draining sync.WaitGroup
		defer draining.Wait()
		draining.Go(func() { assert.NoError(w.t, w.m.Drain(w.t.Context())) })
		w.awaitPool(w.m, "the pool drains", func(p runner.PoolStatus) bool { return p.Mode == runner.ModeDraining })
		w.finish()
	}},
	"ManagerKilledInAJob": {want: passed, play: func(w *twin) {
		first := w.spawn(githubRecipe)
		w.jobs = w.queue(1, githubtest.Job{Hold: true})
		w.awaitHeld(1)
		first.kill()
		w.start()
		w.awaitPool(w.m, "the runner is adopted", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy)+p.Count(runner.StateDraining) == 1 })
		w.finish()
	}},
	"ScaledDown": {want: removed, play: func(w *twin) {
		w.awaitSpare()
		w.pool.Min = 0
		require.NoError(w.t, w.m.UpdatePool(w.pool))
	}},
	"RemovedByGitHub": {want: removed, play: func(w *twin) {
		require.NoError(w.t, w.service.RemoveRunner(w.awaitSpare()))
	}},
	"ListenerKilled": {
		want: observation{Output: busyThen("Exiting with unknown error code: 137", exiting), Cause: runner.CauseExited, CrashCode: 137},
		play: func(w *twin) {
			w.work(1, githubtest.Job{Workflow: "kill the listener", Steps: []string{"kill -9 " + listenerPID + "; sleep 600"}})
			w.jobs = nil // GitHub takes its time to miss a runner.
		},
	},
	"WorkerKilled": {
		want: observation{Output: jobEnded("Failed"), Cause: runner.CauseExited, CrashCode: 137, Conclusion: "failure", Killed: true},
		play: func(w *twin) {
			w.work(1, githubtest.Job{Workflow: "kill the worker", Steps: []string{"kill -9 $PPID"}})
		},
	},
	"ForgedLines": {
		want: observation{Output: jobEnded("Failed", forged...), Cause: runner.CauseJobFailed, Conclusion: "failure"},
		play: func(w *twin) {
			step := fmt.Sprintf(`printf '%s\n' >>/proc/%s/fd/1`, strings.Join(forged, `\n`), listenerPID)
			w.work(1, githubtest.Job{Fail: true, Output: forged, Steps: []string{step}})
		},
	},
	"SpentConfig": {
		want: observation{Cause: runner.CauseCredentialRejected, Output: []string{
			connected,
			"Failed to create a session. The runner registration has been deleted from the server, please re-configure. " +
				"Runner registrations are automatically deleted for runners that have not connected to the service recently.",
			terminated, exiting,
		}},
		play: func(w *twin) {
			name := runner.Ref{Owner: w.owner(), Name: w.owner().NewName()}
			spent, err := w.pool.Provider.Register(w.ctx(), runner.RegisterRequest{Ref: name})
			require.NoError(w.t, err)
			require.NoError(w.t, w.service.RemoveRunner(name.Name))
			w.pool.Prepare = func(context.Context, runner.Spec) (runner.Template, error) { return spent.Runner, nil }
			w.startSpare()
		},
	},
	"CorruptConfig": {
		want: observation{Cause: runner.CauseCredentialRejected, Output: []string{
			"The input is not a valid Base-64 string as it contains a non-base 64 character, " +
				"more than two padding characters, or an illegal character among the padding characters.",
			terminated, exiting,
		}},
		play: func(w *twin) {
			w.pool.Runner.HostCommand = []string{"sh", "-c", `ACTIONS_RUNNER_INPUT_JITCONFIG=${ACTIONS_RUNNER_INPUT_JITCONFIG%?????} exec ./run.sh`}
			w.startSpare()
		},
	},
	"OldVersion": {
		want: observation{
			Cause:  runner.CauseRunnerOutdated,
			Output: idleThen("An error occured: Runner version vVERSION is deprecated and cannot receive messages.", terminated, exiting), //nolint:misspell // The runner's own.
		},
		play: func(w *twin) {
			w.service.RetireVersion(twinVersion)
			w.startSpare()
		},
	},
	"Root": {
		want: observation{Output: []string{"Must not run interactively with sudo", exiting}, Exit: 1, Cause: runner.CauseInvalidSpec},
		play: func(w *twin) {
			if os.Geteuid() != 0 {
				w.t.Skip("needs root")
			}
			w.pool.Runner.Env = nil
			w.startSpare()
		},
	},
	"TimeLimit": {
		want: observation{
			Output: busyThen("Exiting...", "Job build completed with result: Canceled", leftWell, exiting),
			Exit:   signalled, Cause: runner.CauseTimedOut, Conclusion: "failure", Killed: true,
		},
		play: func(w *twin) {
			w.work(1, githubtest.Job{Hold: true})
			w.awaitHeld(1)
			w.pool.JobTimeout = time.Second
			require.NoError(w.t, w.m.UpdatePool(w.pool))
		},
	},
	"UntrustedCA": {
		want: observation{
			Output: []string{"Runner connect error: The SSL connection could not be established, see inner exception.. Retrying until reconnected."},
			Exit:   stillRunning, Cause: runner.CauseTLSTrust,
		},
		play: func(w *twin) {
			server := httptest.NewUnstartedServer(http.NotFoundHandler())
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.StartTLS()
			w.t.Cleanup(server.Close)
			w.awaitTrouble(server.URL)
		},
	},
	"NoConnection": {
		want: observation{
			Output: []string{"Runner connect error: Connection refused (ADDRESS). Retrying until reconnected."},
			Exit:   stillRunning, Cause: runner.CauseUnreachable,
		},
		play: func(w *twin) { w.awaitTrouble("http://" + refusingAddress(w.t)) },
	},
}

// twinVersion is the release of GitHub's runner that the scenarios describe, and that the stand-in plays.
const twinVersion = "2.324.0"

func TestStandInAndRealRunnerBehaveAlike(t *testing.T) {
	t.Parallel()
	t.Run("standin", func(t *testing.T) {
		t.Parallel()
		install := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(install, "run.sh"), script(program(t), "github-twin "+twinVersion), 0o755))
		playAll(t, install, false)
	})
	t.Run("real", func(t *testing.T) {
		release := testbed.Runner(t)
		t.Parallel()
		playAll(t, release, true)
	})
}

func playAll(t *testing.T, install string, isReal bool) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTwin(t, install, isReal)
			s.play(w)
			for i := range cmp.Or(s.runners, 1) {
				assert.Equal(t, s.want, w.observe(i))
			}
			assert.Empty(t, w.service.Record().Mistakes)
		})
	}
}
