package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const drainPollInterval = 50 * time.Millisecond

// AwaitDrain waits like [runner.Manager.DrainPool], but begins no drain, and so undoes no resume.
func (f *Fleet) AwaitDrain(ctx context.Context, name string) error {
	for {
		if err := f.checkDrained(ctx, name); !errors.Is(err, context.Canceled) {
			return err
		}
		if !timers.Sleep(ctx, drainPollInterval) {
			return ctx.Err()
		}
	}
}

// checkDrained returns [context.Canceled] while the pool still drains. Its lock keeps a resume out.
func (f *Fleet) checkDrained(ctx context.Context, name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if mode := f.manager.Status().Pool(name).Mode; mode == runner.ModeActive || mode == runner.ModePaused {
		return fmt.Errorf("pool %q was put back to work: %w", name, runner.ErrBusy)
	}
	ended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	cancel()
	return f.manager.DrainPool(ended, name)
}
