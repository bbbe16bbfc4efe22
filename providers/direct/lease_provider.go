package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

type leaseProvider struct {
	provider
	config LeaseConfig
}

// server is what a seat knows of a server runner.
type server struct {
	endpoint  Endpoint
	runner    runner.Runner
	timeLimit time.Duration
	// staleAt is when its certificate would no longer outlast a lease.
	staleAt time.Time
	// notReady is why the last probe failed.
	notReady string
}

func (v *leaseProvider) Describe() runner.ProviderInfo {
	info := v.describe()
	info.Revision, info.Runner, info.LongestJob = v.config.revision(), v.config.Runner, v.config.StopGrace
	info.Follower, info.Judge, info.Sweeper = v, v, v
	return info
}

// clockSlack keeps a certificate valid for a runner whose clock is ahead.
const clockSlack = 15 * time.Minute

func (v *leaseProvider) Register(ctx context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	s, err := v.enroll(req)
	if err != nil {
		return runner.Enrollment{}, err
	}
	credentials, err := v.config.Issuer.Issue(ctx, mtls.Request{
		Name: req.Name, Validity: shelfLife + v.config.TimeLimit + clockSlack, RSA: v.config.RSA,
	})
	if err == nil && credentials.Client == nil {
		err = fmt.Errorf("%w: the Issuer returned no Client config", runner.ErrInvalid)
	}
	if err != nil {
		return runner.Enrollment{}, fmt.Errorf("issue the credentials of %s: %w", req.Name, err)
	}
	template, err := v.config.Deliver(req.Name, credentials)
	if err != nil {
		return runner.Enrollment{}, fmt.Errorf("deliver the credentials of %s: %w", req.Name, err)
	}
	defer v.dispatcher.lock(req.Owner).unlock()
	s.server.endpoint.TLS = credentials.Client
	return runner.Enrollment{Runner: template, Credential: credentials.IssuerID}, nil
}

func (v *leaseProvider) enroll(req runner.RegisterRequest) (*seat, error) {
	p := v.dispatcher.lock(req.Owner)
	defer p.unlock()
	s, err := p.enroll(req)
	if err == nil {
		s.server = &server{endpoint: Endpoint{Runner: req.Name}, timeLimit: v.config.TimeLimit, staleAt: time.Now().Add(shelfLife)}
	}
	return s, err
}

func (v *leaseProvider) Retire(_ context.Context, r runner.Runner) (runner.Retirement, error) {
	p := v.dispatcher.lock(r.Owner)
	defer p.unlock()
	s := v.seatOf(p, r)
	leased := s != nil && s.job != nil && s.job.began
	switch {
	case r.Ended:
		p.retire(s)
		if leased {
			v.dispatcher.freeKey(s.job)
		}
		if r.Adopted {
			p.inheritedEnded(r.Name)
		}
	case s == nil || s.retired:
	case s.server == nil, leased && s.job.lease.interrupted:
		return runner.RetireStopFirst, nil
	case leased && !s.dismissed:
		return runner.RetireBusy, nil
	}
	return p.retire(s), nil
}

func (v *leaseProvider) Judge(_ context.Context, r runner.Runner, _ []string) (runner.Verdict, error) {
	p := v.dispatcher.lock(r.Owner)
	defer p.unlock()
	s := p.seats[r.Name]
	leased := s != nil && s.job != nil && s.job.began
	switch {
	case leased && s.dismissed:
		return runner.Verdict{Ending: runner.EndingWorked, Outcome: s.job.outcome()}, nil
	case leased:
		outcome := &runner.Outcome{Runner: r.Name, Job: s.job.info, Result: runner.ResultFailed, Detail: "the lease lost its runner"}
		return runner.Verdict{Ending: runner.EndingFailed, Outcome: outcome}, nil
	case s == nil:
		return runner.Verdict{}, nil
	case s.dismissed:
		return runner.Verdict{Ending: runner.EndingRetired}, nil
	case r.Instance.Exit != nil && !s.retired:
		// A server that exits unasked has failed, whatever its exit code.
		s.presence = min(s.presence, runner.PresenceOffline)
		return runner.Verdict{Ending: runner.EndingFailed}, nil
	default:
		return runner.Verdict{}, nil
	}
}

func (v *leaseProvider) Finish(_ context.Context, record runner.Record) {
	p := v.dispatcher.lock(record.Owner)
	defer p.unlock()
	s := p.finish(record)
	if s == nil || s.server == nil {
		return
	}
	fallback := runner.Diagnosis{Cause: runner.CauseAborted, Message: "the runner was removed"}
	if record.Instance.Exit != nil {
		fallback = runner.Diagnosis{Cause: runner.CauseExited, Message: "the runner exited"}
	}
	err := failureOf(record, fallback)
	switch j := s.job; {
	case j == nil:
		if s.presence == runner.PresencePending && failed(record) {
			p.failWaiting(record, err)
		}
	case j.ended():
	case j.began:
		when := cmp.Or(record.Instance.EndedAt, time.Now())
		j.end(runner.ResultFailed, &LostError{Runner: s.name, Time: when, Diagnosis: runner.Diagnose(err)})
	case j.survives(record):
		p.requeue(j)
	default:
		j.end(runner.ResultFailed, err)
	}
}

// failWaiting tells the lease that would have had a runner that it failed to
// start. If the next would fail in the same way, all that wait are told now.
func (p *pool) failWaiting(record runner.Record, err error) {
	lasting := errors.Is(record.Err, runner.ErrInvalid) || slices.Contains([]runner.Cause{
		runner.CauseBadCommand, runner.CauseImagePull, runner.CauseInvalidSpec, runner.CauseWrongArchitecture,
	}, runner.Diagnose(err).Cause)
	for _, j := range slices.Collect(p.queue.all()) {
		if j.bound() || !p.wantsRunner(j) {
			continue
		}
		if !j.survives(record) {
			j.end(runner.ResultFailed, err)
		}
		if !lasting {
			return
		}
	}
}

// settle gives each free runner to the oldest lease that can take it, and has
// the pool's demand reported.
func (p *pool) settle() {
	defer p.wake()
	if p.provider == nil || p.provider.kind != leases || p.mode != runner.ModeActive {
		return
	}
	p.dismissStale()
	var free []*seat
	room := p.capacity
	for _, s := range p.seats {
		if s.presence == runner.PresenceIdle && !s.leaving() {
			free = append(free, s)
		}
		if !s.leaving() {
			room--
		}
	}
	slices.SortFunc(free, func(a, b *seat) int { return a.server.staleAt.Compare(b.server.staleAt) })
	for j := range p.queue.all() {
		switch {
		case len(free) == 0:
			return
		case !p.wantsRunner(j):
		case !j.bound():
			p.assign(j, free[0])
			p.grant(free[0])
			free = free[1:]
		case room > 0:
			room--
		case p.capacity > 0:
			// Warm runners fill the pool, and this lease needs one of its own.
			p.dismiss(free[0])
			free = free[1:]
		}
	}
}

func (p *pool) grant(s *seat) {
	l := s.job.lease
	l.Endpoint, l.Pool, l.runner = s.server.endpoint, p.owner.Pool, s.server.runner
	l.TLS = l.TLS.Clone()
	l.timeLimit = min(cmp.Or(l.timeLimit, s.server.timeLimit), s.server.timeLimit)
	p.begin(s)
	close(l.granted)
}

// dismissStale dismisses the warm runners whose certificates would not outlast a lease.
func (p *pool) dismissStale() {
	now := time.Now()
	for _, s := range p.seats {
		if s.presence == runner.PresenceIdle && !s.leaving() && now.After(s.server.staleAt) {
			p.dismiss(s)
		}
	}
}
