// Package timers waits for times that may have come already, and sets no timer for
// those. In a testing/synctest bubble, Go 1.26 runs such a timer on its caller's
// thread, and two at once can crash the race detector (go.dev/issue/78156).
package timers

import (
	"context"
	"time"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// AfterFunc is [time.AfterFunc].
func AfterFunc(d time.Duration, f func()) *time.Timer {
	if d > 0 {
		return time.AfterFunc(d, f)
	}
	go f()
	spent := time.AfterFunc(time.Hour, f)
	spent.Stop()
	return spent
}
