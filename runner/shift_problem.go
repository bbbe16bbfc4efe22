package runner

import "time"

// source is where a pool's problem was met. The first that has one is shown.
type source int

const (
	sourceScaler source = iota
	sourceDemand
	sourceInstances
	sourceRegistrations
	sourceProviderNews
	sourceProviderWatch
	sourceBackendWatch
	sourceSweep
	sourceStuckRunner
	sources
)

const (
	// problemLife is how long a fault is shown that no later success can clear.
	problemLife  = 10 * time.Minute
	failuresKept = 20
)

type problem struct {
	diagnosis *Diagnosis
	// until is the time for a retry or, for a panic, when it is no longer shown.
	until time.Time
}

// streak counts the runners that have failed in a row.
type streak struct {
	count int
	last  *Diagnosis
	at    time.Time
}

// problems are a shift's faults, each until its source works again.
type problems struct {
	bySource [sources]problem
	// stuck is the runner behind sourceStuckRunner.
	stuck     *record
	lost      streak
	announced Cause
}

func (ps *problems) setProblem(from source, err error) {
	ps.bySource[from] = problem{}
	if err != nil {
		ps.bySource[from] = problem{diagnosis: Diagnose(err), until: retryAt(err)}
	}
}

func (ps *problems) setStuck(r *record, err error) {
	ps.stuck = r
	ps.setProblem(sourceStuckRunner, err)
}

func (ps *problems) clearStuck(r *record) {
	if ps.stuck == r {
		ps.setStuck(nil, nil)
	}
}

// notePanic shows a panic in a call whose errors are otherwise passed over.
func (p *pool) notePanic(err error) {
	if err != nil && isPanic(err) {
		p.panicked = problem{diagnosis: Diagnose(err), until: p.now.Add(problemLife)}
	}
}

// startsFail reports whether the pool has cause to think that its next start will fail.
func (sh *shift) startsFail() bool {
	return sh.gate.Failures > 0 && (sh.gate.Recent(sh.now) || sh.wish.Total() > 0 || sh.tally.Trials > 0)
}

func (sh *shift) currentProblem() problem {
	if sh.now.Before(sh.panicked.until) {
		return problem{diagnosis: sh.panicked.diagnosis}
	}
	for _, p := range sh.bySource {
		if p.diagnosis != nil {
			return p
		}
	}
	if sh.startErr != nil && sh.startsFail() {
		return problem{diagnosis: sh.startFault}
	}
	return problem{}
}

func (sh *shift) announceProblem() {
	event := Event{Kind: EventPoolProblem, Diagnosis: sh.currentProblem().diagnosis, Message: "the pool works again"}
	var cause Cause
	if d := event.Diagnosis; d != nil {
		cause, event.Message = d.Cause, d.Message
	}
	if cause != sh.announced {
		sh.announced = cause
		sh.publish(event)
	}
}

func (p *pool) addFailure(r *record, job Job, d *Diagnosis) {
	failure := Failure{Time: p.now, Runner: r.name(), Job: job, Diagnosis: *d}
	p.failures = append(p.failures[max(0, len(p.failures)+1-failuresKept):], failure)
}
