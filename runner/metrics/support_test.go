package metrics_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/runner/metrics"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// samples maps a series to its value. A key is the name without "runnerkit_", and
// then the labels' values but the manager's, by their names' order. A histogram
// gives its _count and _sum.
type samples map[string]float64

func scrape(t *testing.T, collector *metrics.Collector) samples {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(collector))
	families, err := registry.Gather()
	require.NoError(t, err)
	all := samples{}
	for _, family := range families {
		name := strings.TrimPrefix(family.GetName(), "runnerkit_")
		for _, metric := range family.GetMetric() {
			var labels string
			for _, label := range metric.GetLabel() {
				if label.GetName() != "manager" {
					labels += " " + label.GetValue()
				}
			}
			if h := metric.GetHistogram(); h != nil {
				all[name+"_count"+labels], all[name+"_sum"+labels] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else {
				all[name+labels] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	return all
}

// requireHas fails unless each wanted series exists, even one that should be zero.
func (s samples) requireHas(t *testing.T, want samples) {
	t.Helper()
	got := samples{}
	for key := range want {
		if value, ok := s[key]; ok {
			got[key] = value
		}
	}
	require.Equal(t, want, got)
}

func (s samples) containing(text string) samples {
	found := samples{}
	for key, value := range s {
		if strings.Contains(key, text) {
			found[key] = value
		}
	}
	return found
}
