package registration_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration"
)

var errDown = errors.New("the vault is down")

// vault gives token-N at its Nth load.
type vault struct {
	life, latency time.Duration
	down          atomic.Bool
	loads         atomic.Int64
}

func (v *vault) Load(ctx context.Context) (credential registration.Credential, err error) {
	n := v.loads.Add(1)
	select {
	case <-ctx.Done():
		return credential, ctx.Err()
	case <-time.After(v.latency):
	}
	if v.down.Load() {
		return credential, errDown
	}
	if v.life != 0 {
		credential.ExpiresAt = time.Now().Add(v.life)
	}
	credential.Secret = registration.NewSecret(fmt.Sprint("token-", n))
	return credential, nil
}

func get(t *testing.T, cache *registration.Cache) string {
	t.Helper()
	credential, err := cache.Get(t.Context())
	assert.NoError(t, err)
	return credential.Secret.Reveal()
}

func TestCacheRenewsAheadOfExpiry(t *testing.T) {
	for life, renewal := range map[time.Duration]time.Duration{time.Hour: 55 * time.Minute, 4 * time.Minute: 2 * time.Minute, 0: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			cache := registration.NewCache(&vault{life: life})
			assert.Equal(t, "token-1", get(t, cache))
			time.Sleep(renewal - time.Second)
			assert.Equal(t, "token-1", get(t, cache), "with a life of %s", life)
			time.Sleep(time.Second)
			assert.Equal(t, "token-2", get(t, cache), "with a life of %s", life)
		})
	}
}

func TestCallersShareOneLoadWhichOutlivesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &vault{latency: 10 * time.Second}
		cache := registration.NewCache(source)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := cache.Get(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { assert.Equal(t, "token-1", get(t, cache)) })
		}
		callers.Wait()
		assert.EqualValues(t, 1, source.loads.Load())
	})
}

func TestRejectReloadsOnce(t *testing.T) {
	cache := registration.NewCache(&vault{life: time.Hour})
	refused := registration.NewSecret(get(t, cache))
	for range 3 {
		cache.Reject(refused)
		assert.Equal(t, "token-2", get(t, cache))
	}
}

func TestRejectedCredentialIsNoFallback(t *testing.T) {
	source := &vault{life: time.Hour}
	cache := registration.NewCache(source)
	cache.Reject(registration.NewSecret(get(t, cache)))
	source.down.Store(true)
	_, err := cache.Get(t.Context())
	assert.ErrorIs(t, err, errDown)
}

func TestOldCredentialServesUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &vault{life: time.Hour}
		cache := registration.NewCache(source)
		get(t, cache)
		source.down.Store(true)
		time.Sleep(time.Hour - 7*time.Second)
		for range 7 {
			assert.Equal(t, "token-1", get(t, cache))
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 3, source.loads.Load(), "failed loads are five seconds apart")
		_, err := cache.Get(t.Context())
		require.ErrorIs(t, err, errDown)

		source.down.Store(false)
		assert.Equal(t, "token-5", get(t, cache))
	})
}

func TestCredentialWithNoExpiryOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := new(vault)
		cache := registration.NewCache(source)
		get(t, cache)
		source.down.Store(true)
		time.Sleep(100 * time.Hour)
		assert.Equal(t, "token-1", get(t, cache))
	})
}

// The local clock may be the one that is wrong, so the service gets to decide.
func TestCredentialThatArrivesExpiredIsPassedOnButNotKept(t *testing.T) {
	cache := registration.NewCache(&vault{life: -time.Minute})
	assert.Equal(t, "token-1", get(t, cache))
	assert.Equal(t, "token-2", get(t, cache))
}

func TestBrokenSourceIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, source := range map[string]registration.Source{
			"deadline exceeded": &vault{latency: 24 * time.Hour},
			"panicked: oops":    registration.FromFunc(func(context.Context) (registration.Credential, error) { panic("oops") }),
			"empty secret":      registration.FromFunc(func(context.Context) (registration.Credential, error) { return registration.Credential{}, nil }),
		} {
			_, err := registration.NewCache(source).Get(t.Context())
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestOldCredentialServesWhileItsRenewalHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loaded atomic.Bool
		cache := registration.NewCache(registration.FromFunc(func(ctx context.Context) (registration.Credential, error) {
			if loaded.Swap(true) {
				<-ctx.Done()
				return registration.Credential{}, ctx.Err()
			}
			return registration.Credential{Secret: registration.NewSecret("old")}, nil
		}))
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			credential, err := cache.Get(ctx)
			cancel()
			assert.NoError(t, err)
			assert.Equal(t, "old", credential.Secret.Reveal())
			time.Sleep(time.Hour)
		}
	})
}
