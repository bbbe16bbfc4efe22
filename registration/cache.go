package registration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	// maxMargin is how long before its expiry a long-lived credential is renewed.
	maxMargin = 5 * time.Minute
	// reloadInterval applies to a credential with no expiry: it is how soon a swapped file is noticed.
	reloadInterval = time.Minute
	// retryInterval spaces the loads that follow a failed one, while the old credential still works.
	retryInterval = 5 * time.Second
	loadTimeout   = time.Minute
	// renewalPatience is how long a caller waits for a load while the old credential still works.
	renewalPatience = 5 * time.Second
)

// Cache keeps the credential of a [Source] fresh. However many callers need
// it, they share one load. It is safe for concurrent use.
type Cache struct {
	source Source
	loads  singleflight.Group

	mu      sync.Mutex
	current Credential
	renewAt time.Time
}

// NewCache returns a Cache that loads from source when first asked.
func NewCache(source Source) *Cache { return &Cache{source: source} }

// Get returns a current credential, or the source's latest if that has already
// expired, since this host's clock may be wrong. It renews one that has less than
// five minutes or half of its life left, and reloads one with no expiry each
// minute. If that fails or is slow, the old credential serves until it expires.
func (c *Cache) Get(ctx context.Context) (Credential, error) {
	if current, fresh := c.peek(); fresh {
		return current, nil
	}
	// The load outlives this caller's context, because other callers share it.
	loaded := c.loads.DoChan("", func() (any, error) { return c.load(context.WithoutCancel(ctx)) })
	for slow := time.After(renewalPatience); ; {
		select {
		case <-ctx.Done():
			return Credential{}, ctx.Err()
		case result := <-loaded:
			credential, _ := result.Val.(Credential)
			return credential, result.Err
		case <-slow:
			if old, _ := c.peek(); !old.Secret.IsZero() && (old.ExpiresAt.IsZero() || time.Now().Before(old.ExpiresAt)) {
				return old, nil
			}
		}
	}
}

// Reject reports that the service refused secret (a 401), so that the next
// [Cache.Get] loads again. It does nothing if secret was replaced meanwhile.
func (c *Cache) Reject(secret Secret) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current.Secret.Reveal() == secret.Reveal() {
		c.current, c.renewAt = Credential{}, time.Time{}
	}
}

func (c *Cache) peek() (current Credential, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, time.Now().Before(c.renewAt)
}

func (c *Cache) load(ctx context.Context) (Credential, error) {
	if current, fresh := c.peek(); fresh {
		return current, nil
	}
	loaded, err := c.callSource(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	switch {
	case err == nil && loaded.ExpiresAt.IsZero():
		c.current, c.renewAt = loaded, now.Add(reloadInterval)
	case err == nil:
		margin := min(maxMargin, loaded.ExpiresAt.Sub(now)/2)
		c.current, c.renewAt = loaded, loaded.ExpiresAt.Add(-margin)
	case !c.current.Secret.IsZero() && c.current.ExpiresAt.IsZero():
		c.renewAt = now.Add(retryInterval)
	case now.Before(c.current.ExpiresAt):
		c.renewAt = now.Add(min(retryInterval, c.current.ExpiresAt.Sub(now)))
	default:
		return Credential{}, err
	}
	return c.current, nil
}

func (c *Cache) callSource(ctx context.Context) (loaded Credential, err error) {
	// singleflight would raise a panic again where nobody can recover it.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the credential source panicked: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	if loaded, err = c.source.Load(ctx); err == nil && loaded.Secret.IsZero() {
		err = errors.New("the credential source returned an empty secret")
	}
	return loaded, err
}
