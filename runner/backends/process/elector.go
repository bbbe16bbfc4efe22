package process

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// electionInterval is how often a standby tries the lock, and a leader looks that its file is still there.
const electionInterval = 100 * time.Millisecond

// ElectorConfig configures an [Elector]. The zero value works.
type ElectorConfig struct {
	// Dir holds one lock file for each Manager's name. It must be on a local disk
	// and the same for all rivals. Its default and its rules are those of [Config.Dir].
	Dir string
}

// Elector is a [runner.Elector] for Managers on one host, whatever their
// backends. The lead is a file lock, which the kernel frees when its holder dies.
// A leader that hangs keeps it.
type Elector struct{ dir string }

var _ runner.Elector = (*Elector)(nil)

// NewElector returns an Elector, or every mistake in config. On a system other
// than Linux and macOS its error is [errors.ErrUnsupported].
func NewElector(config ElectorConfig) (*Elector, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	var mistakes fields.List
	dir := absolute(&mistakes, "Dir", cmp.Or(config.Dir, defaultDir()))
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	return &Elector{dir: dir}, nil
}

// Lead implements [runner.Elector]. The lead is lost only if the lock file is deleted.
func (e *Elector) Lead(ctx context.Context, name string, act func(ctx context.Context)) error {
	if ctx.Err() != nil {
		return nil
	}
	lock, err := e.campaign(ctx, name)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return explain("lock for the lead", err)
	}
	defer lock.release()

	var guard sync.WaitGroup
	defer guard.Wait()
	lead, lose := context.WithCancel(ctx)
	defer lose()
	guard.Go(func() {
		for timers.Sleep(lead, electionInterval) {
			if lock.replaced() {
				lose()
			}
		}
	})
	act(lead)
	return nil
}

func (e *Elector) campaign(ctx context.Context, name string) (*fileLock, error) {
	if err := makePrivate(e.dir); err != nil {
		return nil, err
	}
	// A stored format, of version 1: rivals of different releases must agree on it.
	sum := sha256.Sum256([]byte(name))
	lock, err := acquire(ctx, filepath.Join(e.dir, fmt.Sprintf("leader-rk1%x.lock", sum[:8])), os.O_RDWR|os.O_CREATE, electionInterval)
	if err != nil {
		return nil, err
	}
	// An empty file is new. It may replace a deleted one, whose holder needs time to notice.
	if info, err := lock.file.Stat(); err != nil || info.Size() == 0 {
		if !timers.Sleep(ctx, 3*electionInterval) {
			lock.release()
			return nil, ctx.Err()
		}
	}
	_ = lock.file.Truncate(0)
	_, _ = fmt.Fprintf(lock.file, "process %d last led %q\n", os.Getpid(), name)
	return lock, nil
}
