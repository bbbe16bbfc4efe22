package timers

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSleepEndsAtItsTimeOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.True(t, Sleep(ctx, -time.Second))
		assert.True(t, Sleep(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(began))
		assert.False(t, Sleep(ctx, time.Hour))
		assert.False(t, Sleep(ctx, 0))
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

// With time.AfterFunc in its place, this crashes the race detector.
func TestManyCallsThatAreDueAtOnceEachRunOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, each = 8, 2_000
		var calls atomic.Int64
		for range callers {
			go func() {
				for range each {
					AfterFunc(0, func() { calls.Add(1) })
				}
			}()
		}
		synctest.Wait()
		assert.EqualValues(t, callers*each, calls.Load())
		time.Sleep(2 * time.Hour)
		assert.EqualValues(t, callers*each, calls.Load())
	})
}
