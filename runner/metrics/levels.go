package metrics

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnerkit/runnerkit/runner"
)

// levels holds the metrics that are read from the status at each scrape, and so
// stay true whatever events were dropped.
type levels struct {
	all                                                    []*prometheus.Desc
	managerMode, electionFailing                           *prometheus.Desc
	info, mode, health, problem                            *prometheus.Desc
	waiting, runners, desired, least, most                 *prometheus.Desc
	backendRunners, backendWorks, rolledBack               *prometheus.Desc
	calls, failedCalls, limit, remaining, resetAt, waitFor *prometheus.Desc

	mu sync.Mutex
	// problems admits the causes of all pools' problems.
	problems vocabulary
}

func newLevels(labels prometheus.Labels) *levels {
	l := new(levels)
	describe := func(name, help string, by ...string) *prometheus.Desc {
		desc := prometheus.NewDesc(name, help, by, labels)
		l.all = append(l.all, desc)
		return desc
	}
	l.managerMode = describe("runnerkit_manager_mode", "1 for the manager's mode, and 0 for the others.", "mode")
	l.electionFailing = describe("runnerkit_manager_election_failing", "1 while the election of a leader fails.")
	l.info = describe("runnerkit_pool_info", "Always 1: the pool's provider, backend and API client.", "pool", "provider", "backend", "client")
	l.mode = describe("runnerkit_pool_mode", "1 for the pool's mode, and 0 for the others.", "pool", "mode")
	l.health = describe("runnerkit_pool_health", "1 for the pool's health, and 0 for the other degrees.", "pool", "health")
	l.problem = describe("runnerkit_pool_problem", "1 while the pool itself has a problem of this cause.", "pool", "cause")
	l.waiting = describe("runnerkit_jobs_waiting", "Jobs that no runner has taken.", "pool")
	l.runners = describe("runnerkit_runners", "Runners, by state.", "pool", "state")
	l.desired = describe("runnerkit_pool_desired_runners", "The size that the pool wants.", "pool")
	l.least = describe("runnerkit_pool_min_runners", "The pool's minimum.", "pool")
	l.most = describe("runnerkit_pool_max_runners", "The pool's maximum.", "pool")
	l.backendRunners = describe("runnerkit_backend_runners", "Runners on each of a pool's several backends.", "pool", "backend")
	l.backendWorks = describe("runnerkit_backend_up", "0 while that backend cannot be reached or fails to start runners, and else 1.", "pool", "backend")
	l.rolledBack = describe("runnerkit_pool_rolled_back", "1 while the pool makes runners from its last good settings.", "pool")
	l.calls = describe("runnerkit_api_calls_total", "Calls to a provider's API.", "client", "operation")
	l.failedCalls = describe("runnerkit_api_call_failures_total", "Calls that got an error or no answer.", "client", "operation")
	l.limit = describe("runnerkit_api_rate_limit_calls", "Calls that a rate limit allows in its window.", "client", "limit")
	l.remaining = describe("runnerkit_api_rate_limit_remaining_calls", "Calls left in the window, as last seen.", "client", "limit")
	l.resetAt = describe("runnerkit_api_rate_limit_reset_timestamp_seconds", "When the window ends.", "client", "limit")
	l.waitFor = describe("runnerkit_api_rate_limit_pause_seconds", "Time until the client sends again, or 0.", "client", "limit")
	return l
}

// sink takes the metrics of one scrape.
type sink chan<- prometheus.Metric

func (s sink) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	for i := range labels {
		labels[i] = strings.ToValidUTF8(labels[i], "\uFFFD")
	}
	s <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
}

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.GaugeValue, value, labels)
}

func (s sink) counter(desc *prometheus.Desc, value int64, labels ...string) {
	s.send(desc, prometheus.CounterValue, float64(value), labels)
}

func (s sink) flag(desc *prometheus.Desc, set bool, labels ...string) {
	if set {
		s.gauge(desc, 1, labels...)
	} else {
		s.gauge(desc, 0, labels...)
	}
}

func (l *levels) collect(out sink, status runner.Status) {
	for _, mode := range modes() {
		if mode != runner.ModePaused { // Only a pool can be.
			out.flag(l.managerMode, mode == status.Mode, string(mode))
		}
	}
	out.flag(l.electionFailing, status.Problem != nil)
	clients := make(map[string]bool)
	for _, pool := range status.Pools {
		var client string
		if pool.Usage != nil {
			if client = strings.ToValidUTF8(pool.Usage.Client, "\uFFFD"); !clients[client] {
				clients[client] = true
				l.collectCalls(out, client, pool.Usage.Calls)
				l.collectLimits(out, client, pool.Usage.Limits, status.Time)
			}
		}
		out.gauge(l.info, 1, pool.Name, pool.Provider, pool.Backend, client)
		l.collectPool(out, pool)
	}
}

func (l *levels) collectPool(out sink, pool runner.PoolStatus) {
	out.gauge(l.waiting, float64(pool.Waiting), pool.Name)
	out.gauge(l.desired, float64(pool.Desired), pool.Name)
	out.gauge(l.least, float64(pool.Min), pool.Name)
	out.gauge(l.most, float64(pool.Max), pool.Name)
	for _, state := range states() {
		out.gauge(l.runners, float64(pool.Count(state)), pool.Name, string(state))
	}
	for _, mode := range modes() {
		out.flag(l.mode, mode == pool.Mode, pool.Name, string(mode))
	}
	for _, health := range healths() {
		out.flag(l.health, health == pool.Health, pool.Name, string(health))
	}
	for _, backend := range pool.Backends {
		out.gauge(l.backendRunners, float64(backend.Runners), pool.Name, backend.Name)
		out.flag(l.backendWorks, backend.Problem == nil, pool.Name, backend.Name)
	}
	out.flag(l.rolledBack, pool.RolledBack, pool.Name)
	if pool.Problem != nil {
		l.mu.Lock()
		cause := l.problems.cause(pool.Problem)
		l.mu.Unlock()
		out.gauge(l.problem, 1, pool.Name, cause)
	}
}
