package replay

import (
	"slices"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// never stands for a limit that a replay does not reach.
const never = 100 * 365 * 24 * time.Hour

// world is a service and a backend that answer at once and tell the truth.
type world struct {
	Config
	planner *plan.Pool
	now     time.Time

	// jobs are in order. So many have been queued, and begun.
	jobs          []Job
	queued, begun int
	runners       map[string]*runner
	// idle is longest first, and timed holds those that start or work, the latest to finish first.
	idle, timed []*runner
	busy        int

	waits                []time.Duration
	runnerTime, idleTime time.Duration
}

type runner struct {
	instance plan.Instance
	presence plan.Presence
	job      plan.Job
	// until is when it has started, or finished its job.
	until    time.Time
	draining bool
}

func newWorld(config Config, jobs []Job) *world {
	w := &world{Config: config, jobs: jobs, now: jobs[0].QueuedAt.Add(-config.StartTime), runners: map[string]*runner{}}
	names := 0
	w.planner = plan.New(plan.Config{
		Account: new(plan.Ledger).Open("", nil),
		NewName: func() string {
			names++
			return strconv.Itoa(names)
		},
	})
	w.tell(plan.Configured{Settings: plan.Settings{
		Min: w.Min, Max: w.Max, Reusable: w.Reusable, IdleTimeout: w.IdleTimeout, StartTimeout: never, StopGrace: never, PollInterval: never,
		Provider: plan.Provider{Drains: w.Reusable, LongestJob: never}, Backends: []plan.Backend{{Revision: "replay"}},
	}})
	return w
}

func (w *world) tell(input plan.Input) { w.planner.Step(w.now, input) }

func (w *world) run() {
	giveUp := w.jobs[len(w.jobs)-1].QueuedAt.Add(7 * 24 * time.Hour)
	for next := w.settle(); w.begun < len(w.jobs) || w.busy > 0; next = w.settle() {
		if w.queued < len(w.jobs) && w.jobs[w.queued].QueuedAt.Before(next) {
			next = w.jobs[w.queued].QueuedAt
		}
		if last := len(w.timed) - 1; last >= 0 && w.timed[last].until.Before(next) {
			next = w.timed[last].until
		}
		if next.After(giveUp) {
			return
		}
		w.advance(next)
	}
}

// settle makes passes until the planner has nothing more to do, and returns when it next may.
func (w *world) settle() time.Time {
	for {
		if snapshot, ok := w.planner.Survey(w.now); ok {
			w.tell(plan.Scaled{Decision: w.Scaler.Scale(snapshot)})
		}
		due, actions := w.planner.Plan(w.now), w.planner.Take().Actions
		if len(actions) == 0 {
			return due
		}
		for i := range actions {
			w.perform(&actions[i])
		}
	}
}

// advance moves to the next moment at which something happens.
func (w *world) advance(next time.Time) {
	if next.After(w.From) {
		span := min(next.Sub(w.now), next.Sub(w.From))
		w.runnerTime, w.idleTime = w.runnerTime+span*time.Duration(len(w.idle)+len(w.timed)), w.idleTime+span*time.Duration(len(w.idle))
	}
	w.now = next
	for w.queued < len(w.jobs) && !w.jobs[w.queued].QueuedAt.After(w.now) {
		w.queued++
	}
	var news plan.ProviderNews
	for last := len(w.timed) - 1; last >= 0 && !w.timed[last].until.After(w.now); last-- {
		r := w.timed[last]
		if w.timed = w.timed[:last]; r.presence == plan.PresenceBusy {
			w.busy--
			w.tell(plan.ProviderNews{Outcomes: []plan.Outcome{{Runner: r.instance.Name, Job: r.job, Result: plan.Succeeded}}})
			if !w.Reusable || r.draining {
				w.exit(r)
				continue
			}
		}
		r.presence, r.job, w.idle = plan.PresenceIdle, plan.Job{}, append(w.idle, r)
		news.Registrations = append(news.Registrations, r.registration())
	}
	for ; w.begun < w.queued && len(w.idle) > 0; w.begun++ {
		r, job := w.idle[0], w.jobs[w.begun]
		w.idle, w.busy, r.presence, r.job = w.idle[1:], w.busy+1, plan.PresenceBusy, plan.Job{ID: strconv.Itoa(w.begun)}
		w.occupy(r, job.Duration)
		if news.Registrations = append(news.Registrations, r.registration()); !job.QueuedAt.Before(w.From) {
			w.waits = append(w.waits, w.now.Sub(job.QueuedAt))
		}
	}
	news.Demand = new(w.demand())
	w.tell(news)
}

func (w *world) demand() plan.Demand {
	return plan.Demand{Waiting: w.queued - w.begun, Running: w.busy}
}

func (w *world) occupy(r *runner, d time.Duration) {
	r.until = w.now.Add(max(0, d))
	i, _ := slices.BinarySearchFunc(w.timed, r, func(a, b *runner) int { return b.until.Compare(a.until) })
	w.timed = slices.Insert(w.timed, i, r)
}

func (r *runner) registration() plan.Registration {
	return plan.Registration{Name: r.instance.Name, Presence: r.presence, Job: r.job}
}

// dismiss takes a runner that has no job out of service.
func (w *world) dismiss(r *runner) {
	isIt := func(other *runner) bool { return other == r }
	w.idle, w.timed, r.presence = slices.DeleteFunc(w.idle, isIt), slices.DeleteFunc(w.timed, isIt), plan.PresenceAbsent
}

func (w *world) exit(r *runner) {
	r.presence, r.instance.Phase, r.instance.Exited = plan.PresenceAbsent, plan.PhaseEnded, true
	w.tell(plan.BackendNews{Instances: []plan.Instance{r.instance}})
}

func (w *world) perform(action *plan.Action) {
	reply, r := action.Reply(nil), w.runners[action.Runner.Name]
	switch action.Op {
	case plan.ReadDemand:
		w.tell(plan.DemandRead{Reply: reply, Demand: w.demand()})
	case plan.ListRegistrations: // Only the first is asked for, when there is no runner.
		w.tell(plan.RegistrationsListed{Reply: reply})
	case plan.ListInstances:
		w.tell(plan.InstancesListed{Reply: reply})
	case plan.Launch:
		r = &runner{presence: plan.PresencePending, instance: plan.Instance{Name: action.Runner.Name, Phase: plan.PhaseRunning, Labels: action.Runner.Labels}}
		w.runners[r.instance.Name] = r
		w.occupy(r, w.StartTime)
		w.tell(plan.Registered{Runner: r.instance.Name, Labels: r.instance.Labels})
		w.tell(plan.Launched{Reply: reply, Instance: r.instance})
	case plan.Inspect:
		w.tell(plan.Inspected{Reply: reply, Instance: r.instance, Registration: r.registration()})
	case plan.Conclude:
		w.tell(plan.Examined{Reply: reply})
	case plan.Retire:
		w.tell(plan.Retired{Reply: reply, Answer: w.retire(r)})
	case plan.Stop:
		if r.draining = true; r.presence != plan.PresenceBusy {
			w.dismiss(r)
			w.exit(r)
		}
		w.tell(reply)
	case plan.Remove:
		delete(w.runners, action.Runner.Name)
		w.tell(reply)
	}
}

// retire takes nil for a runner that was removed.
func (w *world) retire(r *runner) plan.Answer {
	switch {
	case r == nil || r.presence == plan.PresenceAbsent:
	case w.Reusable:
		return plan.AnswerStopFirst
	case r.presence == plan.PresenceBusy:
		return plan.AnswerBusy
	default:
		w.dismiss(r)
	}
	return plan.AnswerRemoved
}
