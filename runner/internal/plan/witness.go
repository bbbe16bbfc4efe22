package plan

import (
	"cmp"
	"time"
)

// instanceView is what the backend has said of a runner.
type instanceView struct {
	Instance
	// missing says that the backend's news or list lacks it, which is only a suspicion.
	missing bool
	// wasLive says that it was seen pending or running, and wasRunning the latter.
	wasLive, wasRunning bool
	// endSeenAt is when it was first known to have ended.
	endSeenAt time.Time
}

// merge takes in a report, unless its phase is an earlier one. Zero fields keep their previous value.
func (v *instanceView) merge(report Instance, ownLabels bool) bool {
	known := &v.Instance
	if report.Phase < known.Phase {
		return false
	}
	if report.Labels.Revision == "" || known.Labels.Revision != "" && ownLabels {
		report.Labels = known.Labels
	}
	report.CreatedAt, report.StartedAt = cmp.Or(report.CreatedAt, known.CreatedAt), cmp.Or(report.StartedAt, known.StartedAt)
	report.StoppedAt, report.EndedAt = cmp.Or(report.StoppedAt, known.StoppedAt), cmp.Or(report.EndedAt, known.EndedAt)
	if !report.Exited {
		report.Exited, report.ExitCode = known.Exited, known.ExitCode
	}
	if known.Phase >= PhaseEnded || v.missing {
		report.Problem = cmp.Or(report.Problem, known.Problem)
	}
	*known = report
	v.wasRunning = v.wasRunning || report.Phase == PhaseRunning
	v.wasLive = v.wasLive || v.wasRunning || report.Phase == PhasePending
	return true
}

// ran reports whether the runner's command is known to have begun.
func (v *instanceView) ran() bool { return v.wasRunning || v.Exited || !v.StartedAt.IsZero() }

// registrationView is what the provider has said of a runner.
type registrationView struct {
	presence Presence
	// since is when it last changed presence, or ended a job.
	since time.Time
	// unlistedAt is since when the provider's list has lacked it, which is only a suspicion.
	unlistedAt time.Time
	// made says that it was registered, and known that the provider has since named it.
	made, known bool
	// madeAt is the seq at which this planner learnt the former, or zero if another registered it.
	madeAt uint64
	// wasOnline says that some witness has seen it connected, and wasFree the provider without a job.
	wasOnline, wasFree bool
	dismissed          bool
}

func (v *registrationView) unlisted() bool {
	return v.presence == PresenceAbsent || v.presence == PresenceUnseen
}

// hearOfInstance takes in news or a list entry. Either may be stale, so that an
// instance is gone is only a suspicion.
func (r *runner) hearOfInstance(s *scope, instance Instance) {
	if r.relisted || instance.Phase < PhasePending {
		return
	}
	if instance.Phase >= PhaseGone {
		r.instance.missing = !r.ended()
		instance.Phase = r.instance.Phase
	}
	r.seeInstance(s, instance)
}

// confirmInstance takes in what a lookup or a start has just returned.
func (r *runner) confirmInstance(s *scope, instance Instance) {
	found := instance.Name != ""
	r.seeInstance(s, instance)
	if instance.Phase < PhaseEnded {
		r.instance.missing, r.relisted = false, false
	}
	if fault := r.steps.startFault; fault != nil && !fault.Certain && r.instance.Phase == PhasePending {
		r.steps.startFault = nil // The start took effect after all.
	}
	if r.adopted && !found && !r.registration.known && s.polled {
		r.instance.wasLive = false // Neither side has it, so the list that showed it was stale.
	}
	if r.adopted && !r.instance.wasLive && !r.concluded() && (r.relisted || r.instance.Phase == PhaseGone && !r.instance.Exited) {
		r.end.orphan, r.end.removed = true, !found
	}
}

func (r *runner) seeInstance(s *scope, instance Instance) {
	hadEnded := r.ended()
	if !r.instance.merge(instance, r.registration.made) {
		return
	}
	if instance.Phase == PhaseRunning || instance.Exited {
		r.steps.startFault = nil // The start took effect after all.
	}
	if r.adopted && !r.instance.CreatedAt.IsZero() {
		r.createdAt = r.instance.CreatedAt
	}
	if !r.stopped() && !r.instance.StoppedAt.IsZero() {
		r.departure.stoppedAt = r.instance.StoppedAt
	}
	if !hadEnded && r.ended() {
		r.instance.endSeenAt, r.instance.missing = s.now, false
		// The provider's answers on a live runner no longer hold.
		r.departure.retireTried, r.inquiry = false, inquiry{}
		r.steps.reset(Retire)
	}
}

// hearOfRegistration takes in news, and reports whether it could be current.
func (r *runner) hearOfRegistration(s *scope, report Registration) bool {
	if report.Presence == PresencePending && r.registration.wasOnline || r.busy() && !s.Reusable && report.Presence.free() {
		r.registration.dismissed = r.registration.dismissed || report.Dismissed
		return false
	}
	r.seeRegistration(s, report)
	return true
}

func (r *runner) seeRegistration(s *scope, report Registration) {
	v, presence := &r.registration, report.Presence
	if presence == PresenceUnseen {
		return
	}
	v.known, v.dismissed, v.unlistedAt = v.known || presence != PresenceAbsent, v.dismissed || report.Dismissed, time.Time{}
	switch {
	case presence == PresencePending && v.wasOnline:
		presence = PresenceOffline
	case presence == PresenceBusy && r.jobs.hasEnded(s, report.Job):
		presence = PresenceOnline
	case presence == PresenceOnline && r.busy() && (!s.Reusable || r.jobs.current.ID != ""):
		presence = PresenceBusy
	}
	r.setPresence(s, presence)
	switch {
	case presence == PresenceBusy:
		r.startJob(s, report.Job)
	case presence.free() && r.endsJobByPresence(s):
		r.comeFree(s)
	}
}

func (r *runner) setPresence(s *scope, presence Presence) {
	v := &r.registration
	if presence != v.presence && (!presence.free() || !v.presence.free()) && !r.jobs.spent {
		v.since = s.now
	}
	if q := &r.inquiry; presence.connected() && !v.presence.connected() && !q.overruled {
		q.letGo = false // Its provider hears from it again.
	}
	v.presence = presence
	if presence == PresenceOffline || presence.connected() {
		r.comeOnline(s)
	}
}

// missRegistration notes that a complete, fresh list of the provider lacks it.
func (r *runner) missRegistration(s *scope) bool {
	v := &r.registration
	if r.instance.Phase != PhaseRunning && !r.cutOff(s) || v.presence == PresenceAbsent || r.jobs.spent || r.departure.retired || !v.unlistedAt.IsZero() {
		return false
	}
	v.unlistedAt = s.now
	return true
}

// hearTestimony takes in the runner's own output. It can give the runner a job, and never ends one.
func (r *runner) hearTestimony(s *scope, testimony Testimony) {
	r.testimony = testimony
	if v := &r.registration; (testimony.Listening || testimony.Worked) && !v.wasOnline {
		if v.since = s.now; v.presence <= PresencePending {
			v.presence = PresenceOnline
		}
		r.comeOnline(s)
	}
	// A reusable runner's log also holds the jobs that it has finished.
	if testimony.Worked && !s.Reusable && !r.jobs.finished() {
		if r.registration.presence.free() && !r.busy() {
			r.setPresence(s, PresenceBusy)
		}
		r.startJob(s, testimony.Job)
	}
}

func (r *runner) comeOnline(s *scope) {
	if site := r.site(); site != nil && !r.registration.wasOnline && !r.adopted {
		site.cameOnline()
		s.traffic.started(s.now.Sub(r.createdAt))
	}
	r.registration.wasOnline = true
}
