package fakeserver

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func counting(in *Injector) (http.Handler, *atomic.Int64) {
	effects := new(atomic.Int64)
	return in.Wrap("create", func(w http.ResponseWriter, _ *http.Request) {
		effects.Add(1)
		w.WriteHeader(http.StatusCreated)
	}), effects
}

// post returns the status of the answer, or 0 if there was none.
func post(t *testing.T, rt http.RoundTripper, url string) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("{}"))
	require.NoError(t, err)
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestEffectsAreAlikeInMemoryAndOnTheWire(t *testing.T) {
	for _, tc := range []struct {
		fault           Fault
		status, effects int
	}{
		{Fault{}, 500, 0},
		{Fault{Operation: "other"}, 201, 1},
		{Fault{Effect: ErrorAfter, Status: 503}, 503, 1},
		{Fault{Effect: DropBefore}, 0, 0},
		{Fault{Effect: DropAfter}, 0, 1},
	} {
		in := NewInjector(Config{})
		h, effects := counting(in)
		in.Inject(tc.fault)
		wire := httptest.NewServer(h)
		assert.Equal(t, tc.status, post(t, Transport(h), "https://fake.test"), "%+v", tc.fault)
		assert.Equal(t, tc.status, post(t, wire.Client().Transport, wire.URL), "%+v", tc.fault)
		wire.Close()
		assert.EqualValues(t, 2*tc.effects, effects.Load(), "%+v", tc.fault)
		assert.Equal(t, map[string]int{"create": 2}, in.Calls())
	}
}

func TestHangLastsUntilTheCallerLeavesOrTheFaultIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := NewInjector(Config{})
		h, effects := counting(in)
		remove := in.Inject(Fault{Effect: Hang})
		start := time.Now()
		assert.Zero(t, post(t, Transport(h), "https://fake.test"))
		time.AfterFunc(time.Second, remove)
		assert.Zero(t, post(t, Transport(h), "https://fake.test"))
		assert.Equal(t, 61*time.Second, time.Since(start))
		assert.Zero(t, effects.Load())

		in.SetLatency(time.Second)
		assert.Equal(t, 201, post(t, Transport(h), "https://fake.test"))
		assert.Equal(t, 62*time.Second, time.Since(start))
	})
}

func TestFaultsFollowTheirScriptAndSeed(t *testing.T) {
	statuses := func(seed uint64, f Fault, n int) (got []int) {
		in := NewInjector(Config{Seed: seed})
		h, _ := counting(in)
		in.Inject(f)
		for range n {
			got = append(got, post(t, Transport(h), "https://fake.test"))
		}
		return got
	}
	assert.Equal(t, []int{201, 500, 500, 201}, statuses(0, Fault{Skip: 1, Times: 2}, 4))
	half := Fault{Probability: 0.5}
	assert.Equal(t, statuses(1, half, 40), statuses(1, half, 40))
	assert.NotEqual(t, statuses(1, half, 40), statuses(2, half, 40))
}

func TestFaultCanGiveItsOwnAnswer(t *testing.T) {
	in := NewInjector(Config{})
	h, _ := counting(in)
	in.Inject(Fault{Status: 429, Header: http.Header{"retry-after": {"3"}}, Body: "slow down"})
	resp, err := (&http.Client{Transport: Transport(h)}).Get("https://fake.test")
	require.NoError(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	assert.Equal(t, "slow down", string(body))
	assert.Equal(t, "3", resp.Header.Get("Retry-After"))
}

func TestLimiterRefusesUntilTheWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(5, time.Minute)
		first, ok := l.Take("a", 4)
		assert.True(t, ok)
		refused, ok := l.Take("a", 2)
		assert.False(t, ok)
		assert.Equal(t, 1, refused.Remaining())
		_, ok = l.Take("b", 5)
		assert.True(t, ok, "keys have their own budgets")
		time.Sleep(time.Until(first.Reset))
		_, ok = l.Take("a", 5)
		assert.True(t, ok)
	})
}
