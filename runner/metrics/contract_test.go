package metrics_test

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/metrics"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// withEveryMetric calls test with a collector that has series of every metric.
func withEveryMetric(t *testing.T, test func(*testing.T, *metrics.Collector)) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		world.Provider.Faults().Inject(fault.Demand, 0, fault.Fault{Err: runner.ErrUnauthorized})
		pool := world.Pool("linux", 1)
		pool.Provider = &viewtest.Dressed{Provider: world.Provider, Meter: func() runner.Usage {
			return runner.Usage{
				Client: "hub", Calls: []runner.CallCount{{Operation: "list"}},
				Limits: []runner.RateLimit{{Name: "core", Limit: 1, ResetAt: time.Now()}},
			}
		}}
		pool.Backend, pool.Backends = nil, []runner.PoolBackend{{Name: "only", Backend: pool.Backend}}
		_, collector := start(t, pool)
		viewtest.Pass(time.Minute)
		test(t, collector)
	})
}

// catalogue maps each metric's name to its labels, and those to their values.
func catalogue(t *testing.T, collector *metrics.Collector) map[string]map[string][]string {
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(collector))
	families, err := registry.Gather()
	require.NoError(t, err)
	all := make(map[string]map[string][]string)
	for _, family := range families {
		labels := make(map[string][]string)
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = append(labels[label.GetName()], label.GetValue())
			}
		}
		all[family.GetName()] = labels
	}
	descs := make(chan *prometheus.Desc, 100)
	collector.Describe(descs)
	require.Len(t, all, len(descs), "the scene lacks a metric")
	return all
}

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func captures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

func TestLint(t *testing.T) {
	withEveryMetric(t, func(t *testing.T, collector *metrics.Collector) {
		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		assert.Empty(t, problems)
	})
}

type alert struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

func alerts(t *testing.T) []alert {
	var file struct {
		Groups []struct {
			Name  string
			Rules []alert
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(read(t, "alerts.yaml")))
	decoder.KnownFields(true)
	require.NoError(t, decoder.Decode(&file))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

func TestAlertsNameWhatExists(t *testing.T) {
	selector := regexp.MustCompile(`(runnerkit_\w+)(?:\{(\w+)[=!~]+"([^"]*)"\})?`)
	withEveryMetric(t, func(t *testing.T, collector *metrics.Collector) {
		known := catalogue(t, collector)
		for _, rule := range alerts(t) {
			if strings.HasPrefix(rule.Alert, "Runnerd") {
				continue // The daemon's tests know its metrics.
			}
			used := captures(`\$labels\.(\w+)`, rule.Annotations["summary"])
			for _, group := range captures(`by \((.*?)\)`, rule.Expr) {
				used = append(used, strings.Split(group, ", ")...)
			}
			used = slices.DeleteFunc(used, func(label string) bool { return label == "le" })
			selectors := selector.FindAllStringSubmatch(rule.Expr, -1)
			assert.NotEmpty(t, selectors, rule.Alert)
			for _, match := range selectors {
				name, label, values := strings.TrimSuffix(match[1], "_bucket"), match[2], match[3]
				require.Contains(t, known, name, rule.Alert)
				for _, label := range used {
					if label != "cause" || name != "runnerkit_pool_health" { // The pool's problem lends it that label.
						assert.Contains(t, known[name], label, "%s: %s", rule.Alert, name)
					}
				}
				if label != "" {
					assert.Subset(t, known[name][label], strings.Split(values, "|"), "%s: %s", rule.Alert, name)
				}
			}
		}
	})
}

func TestManualListsEveryMetricAndAlert(t *testing.T) {
	manual := string(read(t, "../../docs/observability.md"))
	withEveryMetric(t, func(t *testing.T, collector *metrics.Collector) {
		var names []string
		for name := range catalogue(t, collector) {
			names = append(names, name)
		}
		for _, rule := range alerts(t) {
			names = append(names, rule.Alert)
		}
		assert.ElementsMatch(t, names, captures("(?m)^\\| `(runnerkit_\\w+|Runner(?:kit|d)[A-Z]\\w+)`", manual))
	})
}

func TestEveryBuiltInCauseStartsAtZero(t *testing.T) {
	causes := captures(`(?m)^\tCause\w+ +Cause = "(\w+)"`, string(read(t, "../diagnosis.go")))
	withEveryMetric(t, func(t *testing.T, collector *metrics.Collector) {
		assert.ElementsMatch(t, causes, catalogue(t, collector)["runnerkit_runner_failures_total"]["cause"])
	})
}
