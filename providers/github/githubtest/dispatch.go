package githubtest

import "slices"

// This file moves a job along: queued, handed over, started, decided, completed.

func (s *Server) setStatus(j *job, status string) {
	j.run.count[j.Status]--
	j.run.count[status]++
	j.run.updated = s.now()
	j.Status = status
	s.announce(j)
}

func (s *Server) enqueue(j *job) {
	s.queued = append(s.queued, j)
	s.setStatus(j, statusQueued)
	s.offer(j)
}

// offer gives a queued job to a runner, or else to a scale set, if any can take it.
func (s *Server) offer(j *job) {
	if s.findRunner(j) || j.set != nil {
		return
	}
	if i := slices.IndexFunc(s.sets, func(set *scaleSet) bool { return set.scope.serves(j, set.group, set.labels) }); i >= 0 {
		s.joinSet(j, s.sets[i])
	}
}

func (s *Server) offerAll() {
	for _, j := range slices.Clone(s.queued) {
		if j.runner == nil {
			s.offer(j)
		}
	}
}

func (r *runner) fits(j *job) bool {
	switch {
	case j.runner != nil:
		return false
	case r.set != nil:
		return j.set == r.set && !j.assignedAt.IsZero()
	}
	return j.assignedAt.IsZero() && r.scope.serves(j, r.group, r.labels)
}

func (s *Server) findRunner(j *job) bool {
	i := slices.IndexFunc(s.idle, func(r *runner) bool { return r.fits(j) })
	if i >= 0 {
		s.handOver(j, s.idle[i])
	}
	return i >= 0
}

func (s *Server) findJob(r *runner) {
	if i := slices.IndexFunc(s.queued, r.fits); i >= 0 {
		s.handOver(s.queued[i], r)
	} else if !slices.Contains(s.idle, r) {
		s.idle = append(s.idle, r)
	}
}

// handOver makes r busy. The job stays queued until r picks it up.
func (s *Server) handOver(j *job, r *runner) {
	if j.set != r.set {
		s.leaveSet(j, conclusionCancelled)
	}
	s.idle = without(s.idle, r)
	j.runner, r.job = r, j
	r.changed.wake()
	if r.scripted {
		s.start(j)
	}
}

func (s *Server) start(j *job) {
	s.queued = without(s.queued, j)
	s.tally.Running++
	j.StartedAt, j.Runner = s.now(), j.runner.name
	s.setStatus(j, statusInProgress)
	if j.set != nil {
		j.set.running++
		j.set.post(s.jobItem(j, "JobStarted"))
	}
	switch {
	case j.Hold:
	case j.Duration > 0:
		s.after(j.Duration, func() { s.runOut(j) })
	default:
		s.runOut(j)
	}
}

// runOut brings a running job to its natural end.
func (s *Server) runOut(j *job) {
	if j.Fail {
		s.decide(j, conclusionFailure)
	} else {
		s.decide(j, conclusionSuccess)
	}
}

// decide tells a running job's runner how the job ends.
func (s *Server) decide(j *job, verdict string) {
	if j.Status != statusInProgress || j.verdict != "" || j.Killed {
		return
	}
	j.verdict = verdict
	j.runner.changed.wake()
	if j.runner.scripted {
		s.report(j, verdict)
	}
}

// report takes a runner's word that its job has ended.
func (s *Server) report(j *job, conclusion string) {
	s.tally.Running--
	if j.verdict == conclusionCancelled {
		s.tally.Cancelled++
	} else {
		s.tally.Done++
	}
	s.complete(j, conclusion)
}

// kill records that a running job has lost its runner. GitHub does not know yet.
func (s *Server) kill(j *job) {
	j.Killed = true
	s.tally.Running--
	s.tally.Killed++
}

// complete ends a job, and with it the runner that ran it.
func (s *Server) complete(j *job, conclusion string) {
	r := j.runner
	if j.StartedAt.IsZero() {
		s.queued = without(s.queued, j)
		j.runner = nil
	}
	j.Conclusion, j.CompletedAt = conclusion, s.now()
	s.setStatus(j, statusCompleted)
	if r != nil {
		r.job = nil
		s.deregister(r)
	}
	s.leaveSet(j, conclusion)
}

func without[T comparable](items []T, item T) []T {
	switch i := slices.Index(items, item); {
	case i == 0:
		return items[1:]
	case i > 0:
		return slices.Delete(items, i, i+1)
	}
	return items
}
