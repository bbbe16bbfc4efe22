package runner

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// record is what a shift knows of one runner.
type record struct {
	plan.Runner
	instance Instance
	// detail is the provider's latest remark.
	detail string
	// touched is the shift's clock at the latest action or news. Only a look that began later counts.
	touched uint64
	tries   [plan.Steps]uint8
	due     time.Time

	// launching is set until the launch has reported back, and registered from its first half on.
	launching  *launching
	registered bool
	// startErr is why the launch failed, until the instance is found alive after all.
	startErr *launchError
	unfollow context.CancelFunc
	// quiet marks a name that was removed and then listed again, most likely by a stale list.
	quiet bool
	// wasLive says that the instance was seen pending or running, and wasFree without a job.
	wasLive, wasFree bool
	// askedAt is when the provider was last asked to retire it alive.
	askedAt time.Time

	jobs      jobLog
	failed    bool
	diagnosis *Diagnosis

	state    State
	timeline []Transition
	// standing and cost are what it adds to the roster's tally and held.
	standing          plan.Standing
	cost              plan.Amount
	queued, forgotten bool
}

func (r *record) name() string { return r.instance.Name }

// view returns r as providers and hooks see it.
func (r *record) view(s *settings) Runner {
	return Runner{
		Ref: Ref{Owner: s.owner, Name: r.name()}, Instance: r.instance, Ended: r.Ended(),
		Adopted: r.Adopted, WasOnline: r.WasOnline, WasBusy: r.WasBusy, Logs: s.backendInfo.Logs,
	}
}

// epitaph is what is remembered of a removed runner, to recognise late news of it.
type epitaph struct {
	clock uint64
	at    time.Time
	jobs  endedJobs
}

const epitaphLife = 2 * time.Minute

// roster holds a shift's records. It keeps their sums up to date, so that a pass
// costs only as much as has changed.
type roster struct {
	// records are oldest first.
	records  []*record
	byName   map[string]*record
	byJob    map[string]*record
	departed map[string]*epitaph
	tally    plan.Tally
	// held is what the runners take from a budget, and lingering the part of those that are slow to leave.
	held, lingering plan.Amount

	// changed awaits the next advance, and stalled a free place among the steps under way.
	changed, stalled []*record
	stepping         int
	// recordsDue is no later than any record's due.
	recordsDue time.Time
	holes      int
}

func (ro *roster) add(r *record) {
	ro.records = append(ro.records, r)
	ro.byName[r.name()] = r
	ro.tally.Add(r.standing, 1)
	ro.touch(r)
}

func (ro *roster) touch(r *record) {
	if !r.queued {
		r.queued = true
		ro.changed = append(ro.changed, r)
	}
}

func (ro *roster) touchAll() {
	for _, r := range ro.records {
		ro.touch(r)
	}
}

func (ro *roster) touchDue(now time.Time) {
	if ro.recordsDue.IsZero() || now.Before(ro.recordsDue) {
		return
	}
	ro.recordsDue = time.Time{}
	for _, r := range ro.records {
		if !r.due.IsZero() && !now.Before(r.due) {
			ro.touch(r)
		} else {
			ro.recordsDue = plan.Earliest(ro.recordsDue, r.due)
		}
	}
}

// recount replaces r's part in the sums.
func (ro *roster) recount(r *record, standing plan.Standing) {
	var cost plan.Amount
	if standing.Class != plan.ClassNone {
		cost = amountOf(1, r.instance.Labels.CPU, r.instance.Labels.Memory)
	}
	ro.tally.Add(r.standing, -1)
	ro.tally.Add(standing, 1)
	ro.held = ro.held.Plus(r.cost, -1).Plus(cost, 1)
	if r.standing.Lingering {
		ro.lingering = ro.lingering.Plus(r.cost, -1)
	}
	if standing.Lingering {
		ro.lingering = ro.lingering.Plus(cost, 1)
	}
	r.standing, r.cost = standing, cost

	// A bound job gets no second runner until its provider has heard of the first one's end.
	job := r.instance.Labels.Job
	if covers := !r.Reported && (standing.Class != plan.ClassNone || r.Ended()); covers && job != "" {
		if other := ro.byJob[job]; other == nil || other.Doomed() {
			ro.byJob[job] = r
		}
	} else if ro.byJob[job] == r {
		delete(ro.byJob, job)
	}
}

func (ro *roster) remove(r *record, e *epitaph) {
	ro.recount(r, plan.Standing{})
	ro.tally.Add(r.standing, -1)
	delete(ro.byName, r.name())
	ro.departed[r.name()] = e
	r.forgotten = true
	ro.holes++
}

func (ro *roster) compact() {
	if ro.holes > 0 {
		ro.records = slices.DeleteFunc(ro.records, func(r *record) bool { return r.forgotten })
		ro.holes = 0
	}
}

func (ro *roster) pruneDeparted(now time.Time) {
	maps.DeleteFunc(ro.departed, func(_ string, e *epitaph) bool { return now.Sub(e.at) > epitaphLife })
}
