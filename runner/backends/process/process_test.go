//go:build linux || darwin

package process_test

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	runnertest.TestBackend(t, runnertest.BackendSuite{VolumePath: "volume", LargeOutput: true, New: func(t *testing.T) (first, second runner.Backend) {
		h := newHost(t, process.Config{})
		return h.Backend, newHost(t, process.Config{Dir: h.dir}).Backend
	}})
}

// faultyFields returns the fields that err names.
func faultyFields(err error) (names []string) {
	for _, mistake := range fields.Split(err) {
		names = append(names, mistake.Field)
	}
	return names
}

func TestNewReportsEveryMistake(t *testing.T) {
	t.Parallel()
	_, err := process.New(process.Config{Dir: "~/runners", Install: ".", User: "ci:ci", MaxLogBytes: -1})
	require.ErrorIs(t, err, runner.ErrInvalid)
	assert.Equal(t, []string{"Dir", "Install", "User", "MaxLogBytes"}, faultyFields(err))
}

func TestRevisionFollowsWhatRunnersAreMadeOf(t *testing.T) {
	t.Parallel()
	revision := func(config process.Config) string { return newHost(t, config).Describe().Revision }
	plain := revision(process.Config{})
	assert.NotEqual(t, plain, revision(process.Config{Install: "/opt/runner"}))
	assert.NotEqual(t, plain, revision(process.Config{User: "ci"}))
	assert.Equal(t, plain, revision(process.Config{MaxLogBytes: 1 << 20}))
}

func TestRunnerOutlivesItsManagerAndTheNextLearnsItsExit(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			h := newHost(t, process.Config{})
			ref := h.spec(runner.Template{}).Ref
			manager := cast(t, "started", "manager", h.dir, ref.Name, "echo before; "+awaitGo+"; echo after; exit 42")
			// To the whole group, as a terminal sends Ctrl-C.
			require.NoError(t, syscall.Kill(-manager.Process.Pid, signal))
			require.Error(t, manager.Wait())

			adopted, err := h.List(h.ctx, owner)
			require.NoError(t, err)
			require.Len(t, adopted, 1)
			assert.Equal(t, runner.PhaseRunning, adopted[0].Phase)
			assert.Equal(t, "inherited", adopted[0].Labels.Job)

			h.release(ref)
			ended, output := h.finish(ref)
			assert.Equal(t, &runner.Exit{Code: 42}, ended.Exit)
			assert.Equal(t, "before\nafter\n", output)
			require.NoError(t, h.Remove(h.ctx, ref))
			h.requireEmpty()
		})
	}
}

func TestWatchTellsOfAnAdoptedRunnersEndAndRemoval(t *testing.T) {
	t.Parallel()
	earlier := newHost(t, process.Config{})
	ref := earlier.start(shell(awaitGo + "; exit 5"))

	ctx, cancel := context.WithCancel(earlier.ctx)
	news, done := make(chan runner.Instance, 100), make(chan error)
	watcher := newHost(t, process.Config{Dir: earlier.dir}).Describe().Watcher
	go func() {
		done <- watcher.Watch(ctx, owner, func(n runner.BackendNews) {
			for _, instance := range n.Instances {
				news <- instance
			}
		})
	}()
	defer func() { cancel(); assert.NoError(t, <-done) }()

	assert.Equal(t, runner.PhaseRunning, receive(t, news).Phase)
	earlier.release(ref)
	assert.Equal(t, &runner.Exit{Code: 5}, receive(t, news).Exit)
	require.NoError(t, earlier.Remove(earlier.ctx, ref))
	assert.Equal(t, runner.PhaseGone, receive(t, news).Phase)
}

func TestConcurrentStartsRunTheCommandOnce(t *testing.T) {
	t.Parallel()
	h, runs := newHost(t, process.Config{}), filepath.Join(t.TempDir(), "runs")
	spec := h.spec(shell(`echo ran >>"$0"`).Merge(runner.Template{Args: []string{runs}}))
	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() {
			_, err := h.Start(h.ctx, spec)
			assert.NoError(t, err)
		})
	}
	starts.Wait()
	h.finish(spec.Ref)
	text, err := os.ReadFile(runs)
	require.NoError(t, err)
	assert.Equal(t, "ran\n", string(text))
}

func TestHalfMadeInstance(t *testing.T) {
	t.Parallel()
	remnant := func(t *testing.T) (host, runner.Spec) {
		h := newHost(t, process.Config{})
		spec := h.spec(shell("ls; echo ran"))
		write(t, h.path(spec.Ref, "work/half-copied"), "", 0o644)
		write(t, h.path(spec.Ref, "instance.json"), `{"format":1,"own`, 0o600)
		require.Equal(t, runner.PhaseGone, h.lookup(spec.Ref).Phase)
		return h, spec
	}
	t.Run("IsCompletedAfresh", func(t *testing.T) {
		h, spec := remnant(t)
		_, err := h.Start(h.ctx, spec)
		require.NoError(t, err)
		_, output := h.finish(spec.Ref)
		assert.Equal(t, "ran\n", output)
	})
	t.Run("NeverRunsOnceStopped", func(t *testing.T) {
		h, spec := remnant(t)
		require.NoError(t, h.Stop(h.ctx, spec.Ref, runner.StopOptions{}))
		_, err := h.Start(h.ctx, spec)
		require.NoError(t, err)
		ended, output := h.finish(spec.Ref)
		assert.Zero(t, ended.StartedAt)
		assert.Empty(t, output)
	})
}

func TestSupervisorSurvivesSignalsAndPassesNoneOn(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	ref := h.start(shell(`for s in TERM INT HUP QUIT; do kill -$s $PPID; done; echo sent; ` + awaitGo + "; kill 0"))
	require.Equal(t, "sent", h.firstLine(ref))
	h.release(ref)
	ended, _ := h.finish(ref)
	assert.Equal(t, &runner.Exit{Code: 143, Signal: "SIGTERM"}, ended.Exit)
}

func TestServersGetPortsOfTheirOwn(t *testing.T) {
	t.Parallel()
	h, addresses := newHost(t, process.Config{}), map[string]bool{}
	for range 3 {
		ref := h.start(shell("echo $RUNNERKIT_PORT; " + awaitGo).Merge(runner.Template{Port: 8443}))
		address := h.lookup(ref).Address
		assert.Equal(t, "127.0.0.1:"+h.firstLine(ref), address)
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err, "the port must be free for the runner")
		listener.Close()
		addresses[address] = true
	}
	assert.Len(t, addresses, 3)
}

func TestReadsFormat1(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	require.NoError(t, os.CopyFS(h.dir, os.DirFS("testdata/format1")))
	require.NoError(t, os.Chmod(h.dir, 0o700))
	instances, err := h.List(h.ctx, owner)
	require.NoError(t, err)
	require.Len(t, instances, 1)

	at := func(second int) time.Time { return time.Date(2026, 1, 2, 3, 4, second, 0, time.UTC) }
	ref := runner.Ref{Owner: owner, Name: instances[0].Name}
	assert.Equal(t, runner.Instance{
		Name: owner.Prefix() + "fixture1", Phase: runner.PhaseEnded,
		Labels:    runner.Labels{Revision: "r1", Job: "job-7", StopGrace: time.Hour, Metadata: map[string]string{"team": "infra"}},
		CreatedAt: at(1), StartedAt: at(2), StoppedAt: at(3), EndedAt: at(4),
		Exit:  &runner.Exit{Code: 143, Signal: "SIGTERM"},
		Facts: runner.Facts{MemoryPeak: 8 << 20, ImageArchitecture: "arm64", HostArchitecture: runtime.GOARCH},
	}, instances[0])
	assert.Equal(t, "first\nsecond\n", h.log(ref, runner.LogOptions{}))

	limited, err := os.ReadFile("testdata/instance-limited-v1.json")
	require.NoError(t, err)
	write(t, h.path(ref, "instance.json"), string(limited), 0o600)
	instance, err := h.Lookup(h.ctx, ref)
	require.NoError(t, err)
	assert.Equal(t, int64(64<<20), instance.Facts.MemoryLimit)
	assert.Equal(t, new(true), instance.Facts.OOMKilled, "by the control group that the record names")

	write(t, h.path(ref, "instance.json"), `{"format":2}`, 0o600)
	_, err = h.List(h.ctx, owner)
	assert.ErrorIs(t, err, runner.ErrInvalid, "a later format must not pass for an absent runner")
}

// A supervisor of an earlier release is still running when this one adopts it.
func TestObeysFormat1ThroughItsFIFOs(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	ref := h.spec(runner.Template{}).Ref
	write(t, h.path(ref, "state.jsonl"), `{"startedAt":"2026-01-02T03:04:02Z","pid":4242}`+"\n", 0o600)
	hold := func(name string) *os.File {
		require.NoError(t, syscall.Mkfifo(h.path(ref, name), 0o600))
		fifo, err := os.OpenFile(h.path(ref, name), os.O_RDWR, 0)
		require.NoError(t, err)
		t.Cleanup(func() { fifo.Close() })
		return fifo
	}
	alive, control := hold("alive"), hold("control")
	assert.Equal(t, runner.PhaseRunning, h.lookup(ref).Phase)

	require.NoError(t, h.Stop(h.ctx, ref, runner.StopOptions{}))
	removed := make(chan error)
	go func() { removed <- h.Remove(h.ctx, ref) }()
	orders := make([]byte, 2)
	_, err := io.ReadFull(control, orders)
	require.NoError(t, err)
	assert.Equal(t, "TK", string(orders))
	alive.Close()
	require.NoError(t, receive(t, removed))
}
