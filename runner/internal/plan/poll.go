package plan

import "time"

// poll schedules one periodic read. Each is on its own, so that one that fails or
// hangs holds up no other.
type poll struct {
	// running is the seq of the read under way, and wanted asks for another at once.
	running uint64
	wanted  bool
	began   time.Time
	// tried and good are the seqs at which the latest finished and the latest complete read began.
	tried, good uint64
	// triedAt is the time of the former.
	triedAt  time.Time
	next     time.Time
	failures int
	fault    *Fault
}

// start begins the read if it is due.
func (p *poll) start(s *scope, op Op, backend string) {
	switch {
	case p.running != 0:
	case !p.wanted && s.now.Before(p.next):
		s.wakeAt(p.next)
	default:
		s.act(Action{Op: op, Backend: backend})
		p.running, p.wanted, p.began = s.seq, false, s.now
	}
}

// finish takes in a reply, and reports whether what it brought is complete. A
// read that began before the poll was reset brings nothing.
func (p *poll) finish(s *scope, reply Reply) bool {
	if reply.Seq != p.running {
		return false
	}
	p.running, p.tried, p.triedAt, p.fault = 0, reply.Seq, p.began, reply.Fault
	if reply.Fault != nil {
		p.failures++
		p.next = s.retryAt(p.failures, s.PollInterval, reply.Fault)
		return false
	}
	p.good, p.failures, p.next = reply.Seq, 0, s.now.Add(s.PollInterval)
	return true
}

// refresh asks for a read that begins after seq, unless there has been one or reads fail.
func (p *poll) refresh(seq uint64) {
	p.wanted = p.wanted || max(p.good, p.running) <= seq && p.failures == 0
}

// demandView is the provider's latest totals.
type demandView struct {
	Demand
	poll poll
	// seq is that of the figure, or zero while there is none.
	seq uint64
	// waitingSince is since when some job has always waited.
	waitingSince time.Time
	// served holds the bound jobs that need no runner, although the figure still lists them.
	served map[string]bool
}

// set takes a figure that was read at seq, unless news has overtaken it.
func (d *demandView) set(now time.Time, demand Demand, seq uint64) {
	if seq < d.seq {
		return
	}
	demand.Waiting, demand.Running = max(0, demand.Waiting), max(0, demand.Running)
	if demand.Waiting == 0 {
		d.waitingSince = time.Time{}
	} else if d.Waiting == 0 {
		d.waitingSince = now
	}
	d.Demand, d.seq = demand, seq
	clear(d.served)
}

// askedSince reports whether the provider was asked for its totals after seq, or gave them unasked.
func (d *demandView) askedSince(seq uint64) bool { return max(d.seq, d.poll.tried) > seq }

func (d *demandView) markServed(job string) {
	if d.served == nil {
		d.served = map[string]bool{}
	}
	d.served[job] = true
}

// sweeper schedules the removal of what belongs to no one runner, such as a shared token.
type sweeper struct {
	running bool
	// clearing says that the running sweep is final, and would take what a new runner needs.
	clearing bool
	// after is the list of instances that the latest sweep followed.
	after uint64
	// final and refusedAt are the seqs of the latest final sweeps that worked, and that failed.
	final, refusedAt uint64
	next             time.Time
	failures         int
	fault            *Fault
}

// start begins a sweep if one is due: after each list of all instances, and for an
// empty pool until a final one has worked that began after changed.
func (w *sweeper) start(s *scope, listed, changed uint64, empty bool, runners []*runner) {
	needsFinal := empty && w.final <= changed
	switch {
	case !s.Provider.Sweeps || w.running:
		return
	case needsFinal && s.now.Before(w.next) && (s.mode != Discarding || w.refusedAt > changed):
		s.wakeAt(w.next)
		return
	case !needsFinal && w.after >= listed:
		return
	}
	w.running, w.clearing, w.after = true, empty, listed
	action := Action{Op: Sweep, Final: empty, Runners: make([]Runner, len(runners))}
	for i, r := range runners {
		action.Runners[i] = r.view(s)
	}
	s.act(action)
}

func (w *sweeper) finish(s *scope, reply Reply) {
	if w.fault = reply.Fault; w.fault != nil {
		if w.failures++; w.clearing {
			w.refusedAt = reply.Seq
		}
		w.next = s.retryAt(w.failures, longestRetry, w.fault)
	} else if w.failures = 0; w.clearing {
		w.final = reply.Seq
	}
	w.running, w.clearing = false, false
}
