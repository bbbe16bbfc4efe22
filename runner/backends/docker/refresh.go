package docker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/distribution/reference"
)

const (
	// refreshInterval is the least time between two questions to the registry about one tag.
	refreshInterval = time.Minute
	// longestRefresh ends a pull that hangs, so that another can be tried.
	longestRefresh = 30 * time.Minute
)

// refresher pulls tags again in the background, since a tag can move. The zero value is ready for use.
type refresher struct {
	mu      sync.Mutex
	byImage map[string]*refresh
}

type refresh struct {
	cancel context.CancelFunc
	done   chan struct{}
	// ended is zero while the pull is under way. err is that of the last one that ended.
	ended time.Time
	err   error
}

// trigger calls pull unless that is under way or was done lately, and returns the last one's error.
func (r *refresher) trigger(ctx context.Context, image string, pull func(context.Context) error) (last error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier := r.byImage[image]; earlier != nil {
		if last = earlier.err; earlier.ended.IsZero() || time.Since(earlier.ended) < refreshInterval {
			return last
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestRefresh)
	next := &refresh{cancel: cancel, done: make(chan struct{}), err: last}
	r.byImage = with(r.byImage, image, next)
	go func() {
		defer close(next.done)
		defer cancel()
		err := pull(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		next.ended, next.err = time.Now(), err
	}()
	return last
}

// pulled records a pull that a start has made.
func (r *refresher) pulled(image string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier := r.byImage[image]; earlier == nil || !earlier.ended.IsZero() {
		r.byImage = with(r.byImage, image, &refresh{ended: time.Now()})
	}
}

// stop ends the pulls that are under way, and waits for them.
func (r *refresher) stop() {
	r.mu.Lock()
	all := r.byImage
	r.byImage = nil
	r.mu.Unlock()
	for _, one := range all {
		if one.cancel != nil {
			one.cancel()
			<-one.done
		}
	}
}

// canMove reports whether image is a tag that was pulled from its registry, given the
// engine's digests for it. One that was built or loaded here must not be replaced.
func canMove(image string, digests []string) bool {
	named, err := reference.ParseNormalizedNamed(image)
	if _, pinned := named.(reference.Digested); err != nil || pinned {
		return false
	}
	return slices.ContainsFunc(digests, func(digest string) bool {
		source, err := reference.ParseNormalizedNamed(digest)
		return err == nil && source.Name() == named.Name()
	})
}

// keepFresh has a moving tag pulled for later starts. This one goes on with what the engine has.
func (b *Backend) keepFresh(ctx context.Context, e *engine, image string, found localImage, progress func(string)) {
	if b.config.PullPolicy != "" || !found.moves {
		return
	}
	err := b.refresher.trigger(ctx, image, func(ctx context.Context) error { return b.config.pull(ctx, e, image, func(string) {}) })
	if err != nil {
		progress("using the engine's copy of " + image + ", which could not be refreshed: " + err.Error())
	}
}
