//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

// twin is a bed on the process backend, whose runners are the stand-in or GitHub's own.
type twin struct {
	githubBed
	isReal bool
	m      *runner.Manager
	jobs   []int64
	// held counts the jobs whose last step has begun to wait for the server.
	held atomic.Int64
	// runsOn is set for a runner that never exits, and trouble is then the cause that the pool showed.
	runsOn  bool
	trouble runner.Cause

	mu    sync.Mutex
	ended []ending
}

type ending struct {
	runner.Record
	log string
}

func newTwin(t *testing.T, install string, isReal bool) *twin {
	b := newBed(t, onProcess)
	b.sharesRunners = true
	link := filepath.Join(b.Dir, "install")
	require.NoError(t, os.RemoveAll(link))
	require.NoError(t, os.Symlink(install, link))
	w := &twin{githubBed: githubBed{bed: b}, isReal: isReal}
	w.serveGitHub("")
	return w
}

// serveGitHub gives the pool a new fake, which sends runners to runnerURL if that is set.
func (w *twin) serveGitHub(runnerURL string) {
	w.githubBed = serveGitHub(w.bed, githubtest.Config{RunnerURL: runnerURL}, func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/verdict") {
			w.held.Add(1)
		}
	})
	w.pool.Max, w.pool.Finish = 1, w.keep
}

// keep lets a runner exit by itself, which it might otherwise be removed just before, and records its end.
func (w *twin) keep(ctx context.Context, record runner.Record) error {
	stream, err := record.Log(ctx, runner.LogOptions{Follow: !w.runsOn})
	if err != nil {
		return err
	}
	defer stream.Close()
	log, err := io.ReadAll(stream)
	if err != nil {
		return err
	}
	if record.Instance, err = w.backend.Lookup(ctx, record.Ref); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = append(w.ended, ending{record, string(log)})
	return nil
}

func (w *twin) start() { w.m = w.run(w.pool) }

func (w *twin) work(n int, job githubtest.Job) {
	w.start()
	w.jobs = w.queue(n, job)
}

func (w *twin) finish() {
	for _, id := range w.jobs {
		w.service.Finish(id)
	}
}

// awaitHeld waits until n jobs are in the middle of a step.
func (w *twin) awaitHeld(n int) {
	w.await("the jobs run", func() bool { return w.service.Record().Running == n && (!w.isReal || w.held.Load() == int64(n)) })
}

func (w *twin) startSpare() {
	w.pool.Min = 1
	w.start()
}

// awaitSpare starts a runner, and returns its name once it has said that it listens.
func (w *twin) awaitSpare() (name string) {
	w.startSpare()
	name = w.awaitPool(w.m, "a runner is idle", func(p runner.PoolStatus) bool { return p.Count(runner.StateIdle) == 1 }).Runners[0].Name
	w.awaitLine(name, "\nTIME: Listening for Jobs\n")
	return name
}

func (w *twin) awaitLine(name, text string) {
	w.await("the runner says "+text, func() bool {
		stream, err := w.backend.Describe().Logs.Log(w.t.Context(), runner.Ref{Owner: w.owner(), Name: name}, runner.LogOptions{})
		require.NoError(w.t, err)
		defer stream.Close()
		log, err := io.ReadAll(stream)
		require.NoError(w.t, err)
		return strings.Contains(times.ReplaceAllString(string(log), "TIME: "), text)
	})
}

// awaitTrouble sends a runner to an address, and aborts it once the pool has a problem.
// The start timeout is far beyond the test's patience.
func (w *twin) awaitTrouble(runnerURL string) {
	w.runsOn = true
	w.serveGitHub(runnerURL)
	w.startSpare()
	pool := w.awaitPool(w.m, "the pool has a problem", func(p runner.PoolStatus) bool { return p.Problem != nil })
	w.trouble = pool.Problem.Cause
	w.awaitLine(pool.Runners[0].Name, "\nTIME: Runner connect error: ")
	require.NoError(w.t, w.m.Abort(w.ctx()))
}

// refusingAddress returns a port of loopback that is taken until the test ends, and on which nothing listens.
func refusingAddress(t testing.TB) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", address.(*syscall.SockaddrInet4).Port)
}

var (
	times     = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ: `)
	addresses = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	// unsaid matches diagnostics, blank lines, bash's own remark on a killed child, and the
	// runner's on a request that a signal happens to cut short.
	unsaid = regexp.MustCompile(`^\[(RUNNER|WORKER) |^$|: line \d+: +\d+ Killed|^Catch exception during request$`)
)

// observe waits for the end of the runner that is the ith to end.
func (w *twin) observe(i int) observation {
	var end ending
	w.await("a runner has ended", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.ended) > i {
			end = w.ended[i]
		}
		return end.Name != ""
	})
	got := observation{Exit: stillRunning}
	for line := range strings.Lines(strings.ReplaceAll(end.log, twinVersion, "VERSION")) {
		if line = strings.TrimSpace(line); !unsaid.MatchString(line) {
			got.Output = append(got.Output, addresses.ReplaceAllString(times.ReplaceAllString(line, ""), "ADDRESS"))
		}
	}
	if w.runsOn {
		got.Cause = w.trouble
		return got
	}
	if end.Instance.Exit != nil {
		got.Exit = end.Instance.Exit.Code
	}
	// After a signal, run.sh says goodbye while the listener is still writing, so its line has no fixed place.
	if at := slices.Index(got.Output, exiting); at >= 0 && got.Exit == signalled {
		got.Output = append(slices.Delete(got.Output, at, at+1), exiting)
	}
	if d := end.Diagnosis; d != nil {
		if got.Cause = d.Cause; d.ExitCode != nil && *d.ExitCode != got.Exit {
			got.CrashCode = *d.ExitCode
		}
	}
	for _, id := range w.jobs {
		if job := w.service.Job(id); job.Runner == end.Name {
			got.Conclusion, got.Killed = job.Conclusion, job.Killed
			if w.isReal && got.CrashCode == 0 {
				require.Contains(w.t, job.Log, "Runner name: '"+end.Name+"'", "the job's log was uploaded")
			}
		}
	}
	return got
}
