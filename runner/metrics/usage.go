package metrics

import (
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// collectCalls adds up the counts that share a label, since one repeated series fails a whole scrape.
func (l *levels) collectCalls(out sink, client string, calls []runner.CallCount) {
	var operations vocabulary
	sums := make(map[string]runner.CallCount, len(calls))
	for _, call := range calls {
		name := operations.admit(call.Operation)
		sums[name] = runner.CallCount{Total: sums[name].Total + call.Total, Failed: sums[name].Failed + call.Failed}
	}
	for name, sum := range sums {
		out.counter(l.calls, sum.Total, client, name)
		out.counter(l.failedCalls, sum.Failed, client, name)
	}
}

func (l *levels) collectLimits(out sink, client string, limits []runner.RateLimit, now time.Time) {
	var names vocabulary
	sent := make(map[string]bool, len(limits))
	for _, limit := range limits {
		name := names.admit(limit.Name)
		if sent[name] {
			continue
		}
		sent[name] = true
		out.gauge(l.waitFor, max(0, limit.PausedUntil.Sub(now).Seconds()), client, name)
		if limit.Limit > 0 {
			out.gauge(l.limit, float64(limit.Limit), client, name)
			out.gauge(l.remaining, float64(limit.Remaining), client, name)
		}
		if !limit.ResetAt.IsZero() {
			out.gauge(l.resetAt, float64(limit.ResetAt.Unix()), client, name)
		}
	}
}
