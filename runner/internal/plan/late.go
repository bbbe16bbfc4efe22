package plan

import (
	"cmp"
	"slices"
	"time"
)

const (
	// lateOutcomePatience is how long the end of a job goes unreported while its result may still come.
	lateOutcomePatience = 2 * time.Minute
	// tombstoneLife is how long a removed runner is remembered, to recognise late news of it.
	tombstoneLife = 10 * time.Minute
)

// lateEnds holds back the ends of jobs whose outcome has not come, so that each
// job ends once, and with its result if that is only late.
type lateEnds struct {
	// queue is oldest first. An entry that was resolved has no event.
	queue    []*lateEnd
	byRunner map[string][]*lateEnd
}

type lateEnd struct {
	event *Event
	due   time.Time
}

func (l *lateEnds) postpone(s *scope, event Event) {
	if !s.Provider.Watches {
		s.emit(event)
		return
	}
	if l.byRunner == nil {
		l.byRunner = map[string][]*lateEnd{}
	}
	end, name := &lateEnd{event: &event, due: s.now.Add(lateOutcomePatience)}, event.Runner.Name
	l.queue, l.byRunner[name] = append(l.queue, end), append(l.byRunner[name], end)
}

func (l *lateEnds) find(runner string, matches func(Job) bool) *lateEnd {
	for _, end := range l.byRunner[runner] {
		if matches(end.event.Outcome.Job) {
			return end
		}
	}
	return nil
}

func (l *lateEnds) awaits(runner, job string) bool {
	return job != "" && l.find(runner, func(j Job) bool { return j.ID == job }) != nil
}

// resolve gives up a job's end that was held back, now that its outcome has come. It returns false if there is none.
func (l *lateEnds) resolve(outcome Outcome) (Event, bool) {
	end := cmp.Or(l.find(outcome.Runner, func(j Job) bool { return j.ID == outcome.Job.ID }), l.find(outcome.Runner, outcome.Job.mayBe))
	if end == nil {
		return Event{}, false
	}
	outcome.Job = outcome.Job.over(end.event.Outcome.Job)
	end.event.Outcome = outcome
	return l.take(end), true
}

func (l *lateEnds) take(end *lateEnd) Event {
	event := *end.event
	name := event.Runner.Name
	end.event = nil
	if l.byRunner[name] = slices.DeleteFunc(l.byRunner[name], func(e *lateEnd) bool { return e == end }); len(l.byRunner[name]) == 0 {
		delete(l.byRunner, name)
	}
	return event
}

// expire reports the ends that have waited long enough, or all of them.
func (l *lateEnds) expire(s *scope, all bool) {
	for ; len(l.queue) > 0; l.queue = l.queue[1:] {
		switch end := l.queue[0]; {
		case end.event == nil:
		case all || !s.now.Before(end.due):
			s.emit(l.take(end))
		default:
			s.wakeAt(end.due)
			return
		}
	}
}

// tombstone is what is remembered of a runner that the planner does not have.
type tombstone struct {
	name string
	// seq is when it was forgotten, or zero if only an outcome has named it.
	seq      uint64
	at       time.Time
	jobs     endedJobs
	metadata map[string]string
}

// tombstones are oldest first.
type tombstones struct {
	queue  []*tombstone
	byName map[string]*tombstone
}

func (t *tombstones) add(stone *tombstone) *tombstone {
	for ; len(t.queue) > 0 && stone.at.Sub(t.queue[0].at) > tombstoneLife; t.queue = t.queue[1:] {
		if old := t.queue[0]; t.byName[old.name] == old {
			delete(t.byName, old.name)
		}
	}
	if t.byName == nil {
		t.byName = map[string]*tombstone{}
	}
	t.queue, t.byName[stone.name] = append(t.queue, stone), stone
	return stone
}

// endJob reports, once, the outcome of a job whose runner the planner does not have.
func (t *tombstones) endJob(s *scope, outcome Outcome) {
	stone := t.byName[outcome.Runner]
	if stone == nil {
		stone = t.add(&tombstone{name: outcome.Runner, at: s.now})
	}
	outcome.Result = cmp.Or(outcome.Result, Unknown)
	if outcome.Job.ID != "" && slices.Contains(stone.jobs, outcome.Job.ID) && !s.ends.awaits(outcome.Runner, outcome.Job.ID) {
		return
	}
	switch late, heldBack := s.ends.resolve(outcome); {
	case heldBack:
		s.emit(late)
	case stone.jobs.has(outcome.Job.ID, !s.Reusable):
		return
	default:
		s.emit(Event{Kind: JobEnded, Runner: Runner{Name: outcome.Runner, Labels: Labels{Metadata: stone.metadata}}, Outcome: outcome})
	}
	stone.jobs = stone.jobs.with(outcome.Job.ID)
}
