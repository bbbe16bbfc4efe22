package plan_test

import (
	"container/heap"
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

var epoch = time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC)

// clock runs callbacks in virtual time, in a fixed order.
type clock struct {
	now    time.Time
	timers timers
	seq    int
}

type timer struct {
	at  time.Duration
	seq int
	run func()
}

type timers []timer

func (t timers) Len() int { return len(t) }
func (t timers) Less(i, j int) bool {
	return t[i].at < t[j].at || t[i].at == t[j].at && t[i].seq < t[j].seq
}
func (t timers) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(any)     {}
func (t *timers) Pop() any     { return nil }

func (c *clock) after(d time.Duration, run func()) {
	c.seq++
	c.timers = append(c.timers, timer{c.now.Sub(epoch) + d, c.seq, run})
	heap.Fix(&c.timers, len(c.timers)-1)
}

// advance runs for d, or until done says so.
func (c *clock) advance(d time.Duration, done func() bool) {
	end := c.now.Sub(epoch) + d
	for len(c.timers) > 0 && c.timers[0].at <= end {
		next, last := c.timers[0], len(c.timers)-1
		c.timers[0], c.timers = c.timers[last], c.timers[:last]
		if last > 0 {
			heap.Fix(&c.timers, 0)
		}
		c.now = epoch.Add(next.at)
		if next.run(); done() {
			return
		}
	}
	c.now = epoch.Add(end)
}

// world is a service, its runners and their backends, as they truly are. A job
// dies only when something kills it, whatever the witnesses say.
type world struct {
	clock
	// drains is like Terraform: one signal drains a runner, and a second one or the loss of its token
	// kills its job. Otherwise it is like GitHub, where any signal does.
	drains                               bool
	hidesBusy, sharesToken, likePods     bool
	noNews, noJudge, noOutput, hidesJobs bool
	location                             string
	skew                                 time.Duration
	rotations, names                     int
	nextBoot                             string
	losesSignal                          bool
	jobs                                 []*job
	agents                               []*agent
	// lies, failing and slow hold until when each lie or trouble lasts.
	lies    [lieKinds]time.Time
	failing [plan.Sweep + 1]trouble
	slow    [plan.Sweep + 1]trouble

	// outages holds the trouble of each backend.
	outages map[string]outage

	manager *manager
	checker
}

type trouble struct {
	until time.Time
	// after lets a failing call take effect, and delay is that of a slow one.
	after bool
	delay time.Duration
}

// outage is a backend that refuses calls, lets them hang, or cannot place a runner.
type outage struct {
	kind  string
	until time.Time
}

func (w *world) outage(backend string) string {
	if o := w.outages[backend]; w.now.Before(o.until) {
		return o.kind
	}
	return ""
}

func (w *world) unreachable(backend string) bool {
	return w.outage(backend) == "refuses" || w.outage(backend) == "hangs"
}

type lie int

const (
	// lieOmits leaves runners out of lists and lookups.
	lieOmits lie = iota
	lieNotBusy
	lieOffline
	// lieDeletes accepts the deletion of a busy runner, whose job goes on.
	lieDeletes
	lieTotals
	lieNewsLost
	lieNewsLate
	lieKinds
)

var lieNames = []string{"omits", "not-busy", "offline", "deletes", "totals", "news-lost", "news-late"}

func (w *world) lying(kind lie) bool { return w.now.Before(w.lies[kind]) }

type job struct {
	id, location string
	length       time.Duration
	bound        bool
	agent        *agent
	startedAt    time.Time
	result       plan.Result
}

// agent is one runner: its registration, its instance and its process.
type agent struct {
	name, location, backend, boundTo string
	reusable                         bool

	registered, connected, wasConnected bool
	dismissed                           bool
	job, lastJob                        *job

	// instance is as its backend reports it. With no phase there is none.
	instance plan.Instance
	alive    bool
	// silent says that its node has stopped answering, and deaf that it ignores signals.
	silent, deaf, draining bool
	testimony              plan.Testimony
	listener               *manager
	// excused says that the world has harmed it, or lied about it.
	excused bool
}

func (w *world) agent(name string) *agent {
	if i := slices.IndexFunc(w.agents, func(a *agent) bool { return a.name == name }); i >= 0 {
		return w.agents[i]
	}
	return &agent{name: name}
}

func (w *world) queue(length time.Duration, bound bool) {
	w.jobs = append(w.jobs, &job{id: fmt.Sprint("j", len(w.jobs)+1), location: w.location, length: length, bound: bound})
	w.assign()
	w.publish(plan.ProviderNews{})
}

func (w *world) assign() {
	for _, j := range w.jobs {
		if j.agent != nil || j.result != "" {
			continue
		}
		i := slices.IndexFunc(w.agents, func(a *agent) bool {
			return a.connected && a.registered && a.alive && a.job == nil && !a.draining && (a.reusable || a.lastJob == nil) &&
				a.location == j.location && (a.boundTo == j.id || a.boundTo == "" && !j.bound)
		})
		if i >= 0 {
			w.begin(j, w.agents[i])
		}
	}
}

func (w *world) begin(j *job, a *agent) {
	j.agent, j.startedAt, a.job, a.lastJob = a, w.now, j, j
	w.note("%s takes %s", a.name, j.id)
	w.show(a)
	w.after(time.Second, func() { w.print(a, plan.Testimony{Worked: true}) })
	w.after(j.length, func() {
		if j.result != "" {
			return
		}
		w.end(j, plan.Succeeded)
		if !a.reusable || a.draining {
			a.registered = a.registered && w.drains
			w.after(time.Second, func() { w.exit(a, 0) })
		}
		w.show(a)
		w.assign()
	})
}

func (w *world) end(j *job, result plan.Result) {
	j.result, j.agent.job = result, nil
	if j.location == w.location {
		w.publish(plan.ProviderNews{Outcomes: []plan.Outcome{w.outcome(j)}})
	}
}

func (w *world) outcome(j *job) plan.Outcome {
	return plan.Outcome{Runner: j.agent.name, Job: plan.Job{ID: j.id, StartedAt: j.startedAt.Add(w.skew)}, Result: j.result}
}

func (w *world) shown(j *job) plan.Job {
	if w.hidesJobs {
		return plan.Job{}
	}
	return w.outcome(j).Job
}

// killJob ends a's job, if it has one. by is empty if the world itself does it.
func (w *world) killJob(a *agent, by string) {
	if j := a.job; j != nil {
		if by != "" && !a.dismissed {
			w.checkKill(w, a, j, by)
		}
		w.end(j, plan.Failed)
	}
}

func (w *world) boot(a *agent, boot string) {
	a.excused = a.excused || boot != ""
	if a.instance.Phase != plan.PhasePending || boot == "unschedulable" {
		return
	}
	a.instance.Phase, a.instance.StartedAt, a.alive, a.deaf = plan.PhaseRunning, w.now, true, boot == "deaf"
	w.report(a)
	w.after(2*time.Second, func() {
		switch {
		case !a.alive, boot == "deaf":
		case boot == "unreachable":
			w.print(a, plan.Testimony{Trouble: &plan.Fault{Err: errInjected}})
		case boot == "crash", !a.registered:
			w.exit(a, 1)
		default:
			a.connected, a.wasConnected = true, true
			w.print(a, plan.Testimony{Listening: true})
			w.show(a)
			w.assign()
		}
	})
}

func (w *world) print(a *agent, line plan.Testimony) {
	if !a.testimony.Worked {
		if a.testimony = line; a.listener != nil && !a.silent && !w.unreachable(a.backend) {
			a.listener.post(plan.Heard{Runner: a.name, Testimony: line})
		}
	}
}

func (w *world) signal(a *agent) {
	switch {
	case !a.alive || a.deaf || a.silent:
	case w.losesSignal:
		w.losesSignal, a.excused = false, true
	case a.job != nil && w.drains && !a.draining && !a.dismissed:
		a.draining = true
	case a.job != nil:
		w.killJob(a, "a signal")
		w.exit(a, 143)
	default:
		w.exit(a, 0)
	}
}

// exit ends a's process in good order, so that the service knows at once.
func (w *world) exit(a *agent, code int) {
	if !a.alive {
		return
	}
	a.alive, a.connected = false, false
	w.show(a)
	switch {
	case a.silent:
		return
	case w.likePods && !a.instance.StoppedAt.IsZero():
		a.instance = plan.Instance{Name: a.name, Phase: plan.PhaseGone, Labels: a.instance.Labels}
	default:
		a.instance.Phase, a.instance.EndedAt, a.instance.Exited, a.instance.ExitCode = plan.PhaseEnded, w.now, true, code
	}
	w.report(a)
}

// destroy ends a's process with no word to the service, which misses it a minute later.
func (w *world) destroy(a *agent, by string) {
	if !a.alive {
		return
	}
	a.alive = false
	w.killJob(a, by)
	w.after(time.Minute, func() {
		a.connected = false
		w.show(a)
	})
}

// registration is what the service says of a now.
func (w *world) registration(a *agent) plan.Registration {
	r := plan.Registration{Name: a.name, Presence: plan.PresencePending, Dismissed: a.dismissed}
	switch {
	case !a.registered || a.location != w.location || w.lying(lieOmits):
		r.Presence = plan.PresenceAbsent
	case !a.wasConnected:
	case !a.connected || w.lying(lieOffline):
		r.Presence = plan.PresenceOffline
	case w.hidesBusy:
		r.Presence = plan.PresenceOnline
	case a.job != nil && !w.lying(lieNotBusy):
		r.Presence, r.Job = plan.PresenceBusy, w.shown(a.job)
	default:
		r.Presence = plan.PresenceIdle
	}
	return r
}

func (w *world) demand() plan.Demand {
	var d plan.Demand
	if w.sharesToken {
		d.Credential = w.token()
	}
	for _, j := range w.jobs {
		switch {
		case j.result != "" || j.location != w.location:
		case j.agent == nil && j.bound:
			d.Bound = append(d.Bound, plan.BoundJob{ID: j.id})
		case j.agent == nil:
			d.Waiting++
		case !w.lying(lieTotals):
			d.Running++
		}
	}
	return d
}

func (w *world) token() string { return "token" + string(rune('a'+w.rotations)) }

// show tells the watcher of a's registration. An event tells the truth, even while the list does not.
func (w *world) show(a *agent) {
	r := w.registration(a)
	if a.job != nil && !w.hidesBusy && a.location == w.location {
		r.Presence, r.Job = plan.PresenceBusy, w.shown(a.job)
	}
	if r.Presence != plan.PresenceAbsent {
		w.publish(plan.ProviderNews{Registrations: []plan.Registration{r}})
	}
}

func (w *world) publish(news plan.ProviderNews) {
	switch m := w.manager; {
	case m == nil || w.noNews || w.lying(lieNewsLost):
	case w.lying(lieNewsLate):
		w.after(40*time.Second, func() { m.post(news) })
	default:
		news.Demand = new(w.demand())
		m.post(news)
	}
}

func (w *world) report(a *agent) {
	if instance := a.instance; w.manager != nil && !w.unreachable(a.backend) {
		if instance.Phase == plan.PhaseUnseen {
			instance = plan.Instance{Name: a.name, Phase: plan.PhaseGone}
		}
		w.manager.post(plan.BackendNews{Backend: a.backend, Instances: []plan.Instance{instance}})
	}
}
