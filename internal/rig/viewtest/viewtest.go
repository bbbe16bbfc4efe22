// Package viewtest runs a Manager on the fakes, for the tests of its views.
package viewtest

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// World is a provider and a backend, which outlive a Manager.
type World struct {
	Provider *fake.Provider
	Backend  *runnertest.Backend
}

// NewWorld returns a World whose provider plays the backend's runners.
func NewWorld(provider fake.Config, backend runnertest.BackendConfig) World {
	w := World{Provider: fake.New(provider)}
	backend.Programs = []runnertest.Program{w.Provider}
	w.Backend = runnertest.NewBackend(backend)
	return w
}

// Pool returns a pool in w.
func (w World) Pool(name string, most int) runner.Pool {
	return runner.Pool{Name: name, Provider: w.Provider, Backend: w.Backend, Max: most}
}

// Queue adds n like jobs to a pool.
func (w World) Queue(pool string, n int, job fake.Job) {
	for range n {
		w.Provider.Queue(pool, job)
	}
}

// NewManager returns a Manager named "acme".
func NewManager(t testing.TB, pools ...runner.Pool) *runner.Manager {
	t.Helper()
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: pools})
	require.NoError(t, err)
	return manager
}

// Run runs manager until stop is called or the test ends.
func Run(t testing.TB, manager *runner.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, manager.Run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Pass lets d go by in a synctest bubble, and everything settle.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Crowd returns a running Manager whose pool "linux" has n runners, busy with the
// jobs "job-0" and up. It works in real time.
func Crowd(t testing.TB, n int) *runner.Manager {
	t.Helper()
	world := NewWorld(fake.Config{}, runnertest.BackendConfig{})
	for i := range n {
		world.Provider.Queue("linux", fake.Job{ID: "job-" + strconv.Itoa(i), Duration: time.Hour})
	}
	manager := NewManager(t, world.Pool("linux", n))
	Run(t, manager)
	require.Eventually(t, func() bool { return manager.Status().Pools[0].Count(runner.StateBusy) == n }, time.Minute, 20*time.Millisecond)
	return manager
}
