// Package metrics is a Prometheus collector for a [runner.Manager]: how long jobs
// wait and run, how long runners take to start, what state they are in, why they
// fail, and what is left of each API's rate limit.
//
// No label holds a runner's or a job's name, so the number of series follows the
// number of pools alone. docs/observability.md lists the metrics, and alerts.yaml,
// in this package's directory, has alert rules for them.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

// pruneInterval bounds how long a collector that nobody scrapes remembers what is gone.
const pruneInterval = time.Minute

// Collector is a [prometheus.Collector] for one Manager. Its series have the label
// "manager", so that Managers of different names can share a registry.
type Collector struct {
	follower *follow.Follower
	tally    *tally
	levels   *levels
}

// New returns a Collector for manager, which counts from now on: call it before
// [runner.Manager.Run]. It has one goroutine, until Run returns or [Collector.Close].
func New(manager *runner.Manager) *Collector {
	labels := prometheus.Labels{"manager": manager.Status().Name}
	c := &Collector{tally: newTally(labels), levels: newLevels(labels)}
	c.follower = follow.Start(manager, follow.View{
		Kinds: []runner.EventKind{runner.EventRunnerChanged, runner.EventRunnerFailed, runner.EventJobStarted, runner.EventJobEnded},
		Event: c.tally.count, Look: c.tally.reconcile, Interval: pruneInterval,
	})
	return c
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range c.tally.collectors() {
		collector.Describe(out)
	}
	for _, desc := range c.levels.all {
		out <- desc
	}
}

// Collect implements [prometheus.Collector]. It does no I/O, and counts every event
// that was published before it was called.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.levels.collect(out, c.follower.Look())
	for _, collector := range c.tally.collectors() {
		collector.Collect(out)
	}
}

// Close stops the counting of events; gauges still follow the Manager. It is needed
// only to drop a Collector before its Manager stops, and is safe to repeat.
func (c *Collector) Close() { c.follower.Close() }
