package direct

import (
	"cmp"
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

	// jobs counts those that have not ended, and queue holds those of them that have no runner.
	jobs  int
	queue queue
	seats map[string]*seat
	// setback is why the last start failed, until one works.
	setback *runner.Diagnosis
	watcher *watcher

	// inherited says, for each lease runner of an earlier Manager, whether it may
	// still run. It is nil until a complete look has shown them all.
	inherited map[string]bool
	// listed says that a complete look has shown the commands of an earlier Manager.
	listed bool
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
	return float64(p.jobs+1) / float64(max(p.capacity, 1))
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
	waiting := p.queue.len()
	if err := p.closed(); err != nil || waiting < p.dispatcher.maxWaiting {
		return err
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

// leastListed is how many waiting bound jobs even a small pool names, so that the
// Manager has others to try when the first cannot start.
const leastListed = 64

// demand lists the bound jobs that have a runner, and as many more as could get one.
// The rest are only counted, so a long queue is not walked unless its jobs have keys.
func (p *pool) demand() runner.Demand {
	demand := runner.Demand{Waiting: p.queue.unbound}
	var listed []*job
	room, keyed, bound := max(p.capacity, leastListed), p.queue.keyed, p.queue.bound
	for j := range p.queue.all() {
		if keyed == 0 && (room == 0 || bound == 0) {
			break
		}
		if j.key != "" {
			keyed--
		} else if j.bound() {
			bound--
		}
		switch {
		case !p.wantsRunner(j):
		case j.bound() && room > 0:
			listed, room = append(listed, j), room-1
		case j.bound():
			demand.MoreBound++
		case j.key != "":
			demand.Waiting++
		}
	}
	demand.MoreBound += bound
	for _, s := range p.seats {
		switch j := s.job; {
		case j == nil:
			if s.presence == runner.PresenceBusy && !s.retired && !s.finished {
				demand.Running++ // An inherited job.
			}
		case j.ended():
		case j.began:
			demand.Running++
		case j.bound():
			listed = append(listed, j)
		default:
			demand.Waiting++
		}
	}
	slices.SortFunc(listed, func(a, b *job) int { return cmp.Compare(a.seq, b.seq) })
	demand.Bound = slices.Grow(demand.Bound, len(listed))
	for _, j := range listed {
		bound := runner.BoundJob{ID: j.info.ID, Metadata: j.metadata}
		if j.command != nil {
			bound.CPU, bound.Memory = j.command.template.CPU, j.command.template.Memory
		}
		demand.Bound = append(demand.Bound, bound)
	}
	demand.Queue = p.firstWaiting()
	return demand
}

// firstWaiting names the jobs whose runners are starting, and the first of those that have none.
func (p *pool) firstWaiting() (queue []runner.QueuedJob) {
	var jobs []*job
	for j := range p.queue.all() {
		if jobs = append(jobs, j); len(jobs) == leastListed {
			break
		}
	}
	for _, s := range p.seats {
		if j := s.job; j != nil && !j.began && !j.ended() {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.seq, b.seq) })
	for _, j := range jobs {
		queue = append(queue, runner.QueuedJob{Job: j.info})
	}
	return queue
}

// waiting returns the job with the given ID if it wants a runner, or else nil.
func (p *pool) waiting(id string) *job {
	if j := p.queue.get(id); j != nil && p.wantsRunner(j) {
		return j
	}
	return nil
}

// assign takes j out of the queue, and gives it the runner s.
func (p *pool) assign(j *job, s *seat) {
	p.queue.remove(j)
	j.seat, s.job = s, j
}

// enroll adds the seat that req asks for, with its bound job if it has one.
func (p *pool) enroll(req runner.RegisterRequest) (*seat, error) {
	s := &seat{name: req.Name, presence: runner.PresencePending}
	if req.Job != "" {
		j := p.waiting(req.Job)
		if j == nil {
			return nil, fmt.Errorf("job %s no longer waits: %w", req.Job, runner.ErrNotFound)
		}
		p.assign(j, s)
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
	p.queue.add(j)
	p.evictWaiting()
	p.settle()
}

func (p *pool) remove(j *job) {
	p.jobs--
	p.queue.remove(j)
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
		p.forgetDetached()
	}
	p.dispatcher.announcePools()
	p.dispatcher.settleAll()
}

// evictWaiting moves the jobs that have no runner from a closed pool to another
// that matches, or else fails them.
func (p *pool) evictWaiting() {
	reason := p.closed()
	if reason == nil {
		return
	}
	for _, j := range slices.Collect(p.queue.all()) {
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
