package advice

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// month has so many jobs of five minutes, at random moments of four weeks.
func month(jobs int) Traffic {
	t, random := Traffic{Max: 100, StartSeconds: 60}, rand.New(rand.NewPCG(1, 2))
	for range jobs {
		t.QueuedAt = append(t.QueuedAt, time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC).Add(time.Duration(random.Int64N(int64(span)))))
		t.Seconds = append(t.Seconds, 300)
	}
	return t
}

func TestAComparisonEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	options, err := Compare(ctx, month(10), DefaultWarm, 0)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, options)
}

// BenchmarkCompare has as many jobs as the dashboard replays at most.
func BenchmarkCompare(b *testing.B) {
	t := month(10_000)
	for b.Loop() {
		_, err := Compare(b.Context(), t, DefaultWarm, 0)
		require.NoError(b, err)
	}
}
