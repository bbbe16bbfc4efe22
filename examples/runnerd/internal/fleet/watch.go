package fleet

import (
	"context"
	"crypto/sha256"
	"io"
	"os"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
)

const (
	watchInterval = 500 * time.Millisecond
	// retryInterval is how often a refused file is tried again, since what stood in its way may pass.
	retryInterval = 30 * time.Second
)

// Fingerprint goes by content, since a ConfigMap is swapped behind a link, where no
// file system event names it. It is zero for a file that cannot be read.
func Fingerprint(path string) (sum [sha256.Size]byte) {
	file, err := os.Open(path)
	if err != nil {
		return sum
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 2<<20)) // A reload names a file that is too large, or fails.
	return sha256.Sum256(data)
}

// Watch reloads whenever the file differs from applied, until ctx ends. It waits for
// two equal reads, since a file that is half written would drain the rest of its pools.
func (f *Fleet) Watch(ctx context.Context, path string, applied [sha256.Size]byte) {
	for last := applied; timers.Sleep(ctx, watchInterval); {
		now, reload := Fingerprint(path), f.lastReload.Load()
		retry := reload.Failed() && time.Since(reload.Time) > retryInterval
		if now == last && (now != applied || retry) {
			applied = now
			_ = f.Reload() // It logs its error.
		}
		last = now
	}
}
