package dashboard

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestThinningKeepsThePeakAndTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s series
		var now int64
		for range rapid.IntRange(1, 2500).Draw(t, "samples") {
			now += sampleInterval.Milliseconds()
			s = s.with(point{Time: now, load: load{Waiting: rapid.Int32Range(0, 500).Draw(t, "waiting")}})
		}
		require.LessOrEqual(t, len(s), int(samplesKept/sampleInterval)+1)

		thin := s.thinned(samplesKept)
		peak := func(s series) int32 {
			return slices.MaxFunc(s, func(a, b point) int { return cmp.Compare(a.Waiting, b.Waiting) }).Waiting
		}
		require.LessOrEqual(t, len(thin), pointsSent+3)
		require.Equal(t, peak(s), peak(thin))
		require.Equal(t, s[len(s)-1], thin[len(thin)-1])
		require.True(t, slices.IsSortedFunc(thin, func(a, b point) int { return cmp.Compare(a.Time, b.Time) }))
		for _, p := range s {
			shown := thin.from(p.Time)[0]
			require.True(t, shown.load == p.load || shown.Peak && shown.Waiting >= p.Waiting, "%v is shown as %v", p, shown)
		}
	})
}

func TestThinningDoesNotProlongABurst(t *testing.T) {
	s := series{{Time: 0, load: load{Waiting: 9}}, {Time: 2000}, {Time: 600_000, load: load{Busy: 1}}}
	thin := s.thinned(samplesKept)
	s[0].Peak = true
	require.Equal(t, s, thin)
}
