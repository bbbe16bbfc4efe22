package shared

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// numbered returns a read that takes a second, and gives its own number.
func numbered() func(context.Context) (int, error) {
	reads := 0
	return func(ctx context.Context) (int, error) {
		reads++
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(time.Second):
			return reads, nil
		}
	}
}

func TestCallersShareTheFirstReadThatBeginsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, read := new(Value[int]), numbered()
		var callers sync.WaitGroup
		expect := func(want int, maxAge time.Duration) {
			callers.Go(func() {
				got, _, err := shared.Get(t.Context(), maxAge, read)
				assert.NoError(t, err)
				assert.Equal(t, want, got)
			})
		}
		expect(1, 0)
		synctest.Wait()
		for range 100 {
			expect(2, 0)
		}
		callers.Wait()
		expect(2, time.Minute)
		callers.Wait()
		time.Sleep(time.Minute)
		expect(3, time.Minute)
		callers.Wait()
	})
}

func TestACallerThatGivesUpFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, read := new(Value[int]), numbered()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		go shared.Get(ctx, 0, read) //nolint:errcheck // It is there to give up.
		synctest.Wait()
		got, _, err := shared.Get(t.Context(), time.Minute, read)
		require.NoError(t, err)
		assert.Equal(t, 2, got)
	})
}

func TestAFailedReadKeepsTheLastValue(t *testing.T) {
	var failure error
	shared, read := new(Value[string]), func(context.Context) (string, error) { return "value", failure }
	_, _, err := shared.Get(t.Context(), 0, read)
	require.NoError(t, err)
	failure = errors.New("down")
	_, _, err = shared.Get(t.Context(), 0, read)
	assert.ErrorIs(t, err, failure)
	last, _ := shared.Last()
	assert.Equal(t, "value", last)
}

func TestTheCallerWithTheMostTimeLeftReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, read := new(Value[int]), numbered()
		var callers sync.WaitGroup
		var last error
		// When the first read ends, only the last caller has time for another.
		for _, patience := range []time.Duration{time.Minute, 1500 * time.Millisecond, 1900 * time.Millisecond, 2100 * time.Millisecond} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, _, err := shared.Get(ctx, 0, read); patience == 2100*time.Millisecond {
					last = err
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		assert.NoError(t, last)
	})
}

func TestAFailureGoesToAllWhoWaitedForThatRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Value[int]
		var callers sync.WaitGroup
		down, reads := errors.New("down"), 0
		for range 10 {
			callers.Go(func() {
				_, _, err := shared.Get(t.Context(), Forever, func(context.Context) (int, error) {
					reads++
					time.Sleep(time.Second)
					return 0, down
				})
				assert.ErrorIs(t, err, down)
			})
		}
		callers.Wait()
		assert.Equal(t, 1, reads)
	})
}

func TestEachPollerSeesARecentReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, read := new(Value[int]), numbered()
		var got []int
		for _, who := range []string{"a", "b", "b", "a", "c"} {
			n, _, err := shared.GetUnseen(t.Context(), who, time.Minute, read)
			require.NoError(t, err)
			got = append(got, n)
		}
		assert.Equal(t, []int{1, 1, 2, 2, 2}, got)
	})
}

func TestOnlyTheValueThatProvedWrongIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, read := new(Value[int]), numbered()
		for _, want := range []int{1, 2, 2} {
			got, _, err := shared.Get(t.Context(), Forever, read)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			shared.Forget(func(n int) bool { return n == 1 })
		}
	})
}
