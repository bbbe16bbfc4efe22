package direct

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// pool is one pool's jobs and runners.
type pool struct {
	dispatcher *Dispatcher
	owner      runner.Owner
	provider   *provider // Nil until a Manager has announced the pool.
	mode       runner.Mode
	capacity   int

	// jobs are those that have not ended, oldest first.
	jobs  []*job
	seats map[string]*seat
	// setback is why the last start failed, until one works.
	setback *runner.Diagnosis
	watcher *watcher

	// inherited says, for each lease runner of an earlier Manager, whether it may
	// still run. It is nil until a complete look has shown them all.
	inherited map[string]bool
}

// seat is the registration of one runner. It is kept until the runner has been
// both retired and finished, in whichever order.
type seat struct {
	name     string
	presence runner.Presence
	job      *job
	// inheritedJob is the job's ID, for a runner that an earlier Manager started.
	inheritedJob string

	dismissed, retired, finished bool

	server *server // Set for a lease runner that this dispatcher registered.
}

func (s *seat) registration() runner.Registration {
	r := runner.Registration{Name: s.name, Presence: s.presence, Dismissed: s.dismissed, Job: runner.Job{ID: s.inheritedJob}}
	if s.job != nil && s.job.began {
		r.Job = s.job.info
	}
	if s.server != nil && s.presence == runner.PresencePending {
		r.Detail = s.server.notReady
	}
	return r
}

// leaving reports whether the seat can no longer be given work.
func (s *seat) leaving() bool { return s.dismissed || s.retired || s.finished }

func (p *pool) unlock() { p.dispatcher.mu.Unlock() }

func (p *pool) matches(j *job) bool {
	if p.provider == nil || p.provider.kind != j.kind || (j.poolName != "" && j.poolName != p.owner.Pool) {
		return false
	}
	return !slices.ContainsFunc(j.labels, func(label string) bool { return !slices.Contains(p.provider.labels, label) })
}

// load says how full one more job would make the pool. A pool that starts
// nothing comes after all others.
func (p *pool) load() float64 {
	if p.mode != runner.ModeActive && p.mode != runner.ModePending {
		return math.Inf(1)
	}
	return float64(len(p.jobs)+1) / float64(max(p.capacity, 1))
}

// closed says why the pool's mode takes no job, or is nil.
func (p *pool) closed() error {
	switch p.mode {
	case runner.ModeStandby:
		return fmt.Errorf("pool %q: %w", p.owner.Pool, runner.ErrStandby)
	case runner.ModeDraining:
		return fmt.Errorf("pool %q is draining: it has %w taking jobs", p.owner.Pool, runner.ErrStopped)
	case runner.ModeStopped:
		return fmt.Errorf("pool %q has %w", p.owner.Pool, runner.ErrStopped)
	default:
		return nil
	}
}

// refusal says why the pool takes no job now, or is nil.
func (p *pool) refusal() error {
	limit := p.dispatcher.maxWaiting
	if err := p.closed(); err != nil || len(p.jobs) < limit {
		return err
	}
	waiting := 0
	for _, j := range p.jobs {
		if j.seat == nil {
			waiting++
		}
	}
	if waiting < limit {
		return nil
	}
	return &runner.Error{
		Kind: runner.ErrNoCapacity,
		Hint: "Try again later, or raise the pool's Max or the dispatcher's MaxWaiting.",
		Err:  fmt.Errorf("the queue of pool %q is full: %d jobs wait", p.owner.Pool, waiting),
	}
}

// holdUp says what j, which has not begun, waits for.
func (p *pool) holdUp(j *job) string {
	switch blocked := p.dispatcher.keyHoldUp(j); {
	case p.mode == runner.ModePending:
		return "waiting for Manager.Run to be called"
	case p.mode == runner.ModePaused && j.seat == nil:
		return fmt.Sprintf("waiting for pool %q to be resumed", p.owner.Pool)
	case blocked != "":
		return blocked
	case p.setback != nil:
		return fmt.Sprintf("waiting for a runner of pool %q, whose last start failed: %v", p.owner.Pool, p.setback)
	case j.seat != nil:
		return fmt.Sprintf("waiting for runner %s to start", j.seat.name)
	default:
		return fmt.Sprintf("waiting for a runner of pool %q", p.owner.Pool)
	}
}

// wantsRunner reports whether j could use a runner now, and has none.
func (p *pool) wantsRunner(j *job) bool { return j.seat == nil && p.dispatcher.hasKey(j) }

func (p *pool) demand() runner.Demand {
	var demand runner.Demand
	for _, j := range p.jobs {
		switch {
		case j.began:
			demand.Running++
		case j.seat == nil && !p.wantsRunner(j):
		case j.bound():
			demand.Bound = append(demand.Bound, runner.BoundJob{ID: j.info.ID, Metadata: j.metadata})
		default:
			demand.Waiting++
		}
	}
	for _, s := range p.seats {
		if s.job == nil && s.presence == runner.PresenceBusy && !s.retired && !s.finished {
			demand.Running++ // An inherited job.
		}
	}
	return demand
}

// waiting returns the job with the given ID if it wants a runner, or else nil.
func (p *pool) waiting(id string) *job {
	if i := slices.IndexFunc(p.jobs, func(j *job) bool { return j.info.ID == id }); i >= 0 && p.wantsRunner(p.jobs[i]) {
		return p.jobs[i]
	}
	return nil
}

// enroll adds the seat that req asks for, with its bound job if it has one.
func (p *pool) enroll(req runner.RegisterRequest) (*seat, error) {
	s := &seat{name: req.Name, presence: runner.PresencePending}
	if req.Job != "" {
		if s.job = p.waiting(req.Job); s.job == nil {
			return nil, fmt.Errorf("job %s no longer waits: %w", req.Job, runner.ErrNotFound)
		}
		s.job.seat = s
	}
	p.seats[s.name] = s
	return s, nil
}

// begin records that s's job has begun.
func (p *pool) begin(s *seat) {
	s.presence, s.job.began, s.job.info.StartedAt = runner.PresenceBusy, true, time.Now()
	p.setback = nil
	p.announce(s)
}

// requeue takes j's runner away, and leaves j its place in the queue.
func (p *pool) requeue(j *job) {
	j.seat.job, j.seat = nil, nil
	p.evictWaiting()
	p.settle()
}

func (p *pool) remove(j *job) {
	if i := slices.Index(p.jobs, j); i >= 0 {
		p.jobs = slices.Delete(p.jobs, i, i+1)
	}
}

func (p *pool) dismiss(s *seat) {
	s.dismissed = true
	p.announce(s)
}

func (p *pool) retire(s *seat) runner.Retirement {
	if s != nil {
		s.retired = true
		p.tidy(s)
	}
	return runner.RetireRemoved
}

// finish returns the seat of record's runner, unless it is unknown or was finished before.
func (p *pool) finish(record runner.Record) *seat {
	s := p.seats[record.Name]
	if s == nil && errors.Is(record.Err, runner.ErrInvalid) {
		// The Manager refused the job before Register, and would do so for ever.
		if j := p.waiting(record.Instance.Labels.Job); j != nil {
			j.end(runner.ResultFailed, failureOf(record, runner.Diagnosis{}))
		}
	}
	if s == nil || s.finished {
		return nil
	}
	s.finished = true
	p.tidy(s)
	if s.presence == runner.PresencePending && failed(record) {
		p.setback = runner.Diagnose(failureOf(record, runner.Diagnosis{}))
	}
	return s
}

func (p *pool) tidy(s *seat) {
	p.wake()
	if s.retired && s.finished {
		delete(p.seats, s.name)
	}
}

func (p *pool) setMode(mode runner.Mode) {
	p.mode = mode
	p.evictWaiting()
	if mode == runner.ModeStandby || mode == runner.ModeStopped {
		p.abandon(p.closed())
	}
	p.dispatcher.settleAll()
}

// evictWaiting moves the jobs that have no runner from a closed pool to another
// that matches, or else fails them.
func (p *pool) evictWaiting() {
	reason := p.closed()
	if reason == nil {
		return
	}
	for _, j := range slices.Clone(p.jobs) {
		if j.seat != nil {
			continue
		}
		if p.dispatcher.enqueue(j) != nil {
			j.end(runner.ResultCancelled, reason)
			continue
		}
		p.remove(j)
		j.pool.settle()
	}
}

// abandon forgets the pool's runners, which the next Manager inherits.
func (p *pool) abandon(reason error) {
	seats := p.seats
	p.seats, p.inherited, p.setback = map[string]*seat{}, nil, nil
	for _, s := range seats {
		if j := s.job; j != nil {
			if j.command != nil && j.command.output != nil && !j.ended() {
				j.command.output.stop(reason)
			}
			j.end(runner.ResultUnknown, fmt.Errorf("runner %s is left to the next manager: %w", s.name, reason))
			p.dispatcher.freeKey(j)
		}
	}
}
