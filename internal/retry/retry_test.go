package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWaitsDoubleUpToTheLongestUntilReset(t *testing.T) {
	b := New(time.Second, 5*time.Second)
	for range 2 {
		for _, seconds := range []float64{1, 2, 4, 5, 5} {
			assert.InEpsilon(t, seconds, b.Next().Seconds(), jitter+1e-6)
		}
		b.Reset()
	}
}

func TestCallersThatFailTogetherRetryApart(t *testing.T) {
	waits := map[time.Duration]bool{}
	for range 20 {
		waits[New(time.Second, time.Minute).Next()] = true
	}
	assert.Greater(t, len(waits), 10)
}

func TestSleepGoesOnUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		began, sleeps := time.Now(), 0
		for b := New(time.Hour, time.Hour); b.Sleep(ctx); {
			sleeps++
		}
		assert.Equal(t, 24*time.Hour, time.Since(began))
		assert.InDelta(t, 25, sleeps, 7)
	})
}
