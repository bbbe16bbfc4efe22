//go:build linux || darwin

package process_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

func newElector(t *testing.T, dir string) runner.Elector {
	t.Helper()
	elector, err := process.NewElector(process.ElectorConfig{Dir: dir})
	require.NoError(t, err)
	return elector
}

func TestStandbyLeadsOnceTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "locks")
	leader, standby := cast(t, "leading", "leader", dir, "acme"), newElector(t, dir)
	assert.FileExists(t, filepath.Join(dir, "leader-rk1822b33ad87c148a0.lock"), "the name is a stored format")

	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	require.NoError(t, standby.Lead(brief, "acme", func(context.Context) { t.Error("two lead at once") }))

	led := make(chan string, 2)
	for _, name := range []string{"acme", "../other"} {
		go func() { assert.NoError(t, standby.Lead(t.Context(), name, func(context.Context) { led <- name })) }()
	}
	require.Equal(t, "../other", receive(t, led), "each name has its own lead")
	require.NoError(t, leader.Process.Kill())
	assert.Equal(t, "acme", receive(t, led))
}

func TestLeadIsHeldUntilActReturnsAndNotByARunner(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	var leading, turns atomic.Int32
	var rivals sync.WaitGroup
	for range 4 {
		elector, spec := newElector(t, h.dir), h.spec(shell(awaitGo))
		rivals.Go(func() {
			ctx, cancel := context.WithCancel(h.ctx)
			defer cancel()
			assert.NoError(t, elector.Lead(ctx, "acme", func(lead context.Context) {
				assert.EqualValues(t, 1, leading.Add(1))
				defer leading.Add(-1)
				cancel()
				<-lead.Done()
				_, err := h.Start(h.ctx, spec)
				assert.NoError(t, err)
				turns.Add(1)
			}))
		})
	}
	rivals.Wait()
	assert.EqualValues(t, 4, turns.Load())
}

func TestLeadIsLostWithItsFile(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "locks")
	elector, lost := newElector(t, dir), 0
	for range 2 {
		require.NoError(t, elector.Lead(t.Context(), "acme", func(lead context.Context) {
			require.NoError(t, os.RemoveAll(dir))
			receive(t, lead.Done())
			lost++
		}))
	}
	assert.Equal(t, 2, lost)
}

func TestElectorRefusesADirItCannotUse(t *testing.T) {
	t.Parallel()
	_, err := process.NewElector(process.ElectorConfig{Dir: "~/locks"})
	assert.Equal(t, []string{"Dir"}, faultyFields(err))

	file := filepath.Join(t.TempDir(), "file")
	write(t, file, "", 0o600)
	err = newElector(t, file).Lead(t.Context(), "acme", func(context.Context) { t.Error("led without a lock") })
	assert.ErrorIs(t, err, runner.ErrInvalid)
}
