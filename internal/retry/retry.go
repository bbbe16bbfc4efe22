// Package retry spaces out the repeats of something that failed or is not ready yet.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/runnerkit/runnerkit/internal/timers"
)

// jitter spreads the retries of callers that failed together.
const jitter = 0.25

// Backoff is an endless series of waits, each twice the one before until the
// longest is reached. It is not safe for concurrent use.
type Backoff struct{ waits *backoff.ExponentialBackOff }

// New returns a Backoff that grows from first to longest. Each wait is changed at
// random by up to a quarter, either way.
func New(first, longest time.Duration) *Backoff {
	return &Backoff{backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(first, longest)), backoff.WithMaxInterval(longest),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(jitter), backoff.WithMaxElapsedTime(0))}
}

// Next returns the next wait.
func (b *Backoff) Next() time.Duration { return b.waits.NextBackOff() }

// Sleep reports whether the next wait passed before ctx ended.
func (b *Backoff) Sleep(ctx context.Context) bool { return timers.Sleep(ctx, b.Next()) }

// Reset starts the series again, as after a success.
func (b *Backoff) Reset() { b.waits.Reset() }
