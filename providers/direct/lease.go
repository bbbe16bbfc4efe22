package direct

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

// ErrReleased is the cause of a [Lease.Context] that ended because its holder
// called [Lease.Release] or [Lease.Interrupt].
var ErrReleased = errors.New("the lease was released")

// LeaseRequest asks for a server runner.
type LeaseRequest struct {
	// Key, if not empty, makes the lease exclusive among all of the dispatcher's
	// pools: name by it what two jobs must not share, such as a Terraform state.
	// Leases that wait for a key hold up no others, and get it in order.
	Key string
	// MaxWait bounds the wait for the key and the runner. Zero leaves it to the context.
	MaxWait time.Duration
	// TimeLimit shortens the pool's [LeaseConfig.TimeLimit] for this lease.
	TimeLimit time.Duration

	// Pool and Labels select the pool, as in [Command].
	Pool   string
	Labels []string
	// Name stands for the job in status and events. It defaults to the key.
	Name string
	// Metadata reaches the instance and its events, so a lease that has any gets a
	// runner started for it, never a warm one. It must hold no secret, and at most 4 KiB.
	Metadata map[string]string
}

// Endpoint is how to call a server runner.
type Endpoint struct {
	// Runner is the runner's name, which no other runner ever has.
	Runner string
	// Address is the host and port to dial.
	Address string
	// TLS holds the caller's identity, and accepts no server but this runner.
	TLS *tls.Config
}

// Lease is the sole use of one ready runner, which serves no one afterwards. Its
// methods are safe for concurrent use, and do not wait for the runner to go.
type Lease struct {
	Endpoint
	// Pool is the name of the runner's pool.
	Pool string

	job       *job
	runner    runner.Runner
	timeLimit time.Duration
	granted   chan struct{}
	caller    context.Context
	ctx       context.Context
	cancel    context.CancelCauseFunc
	// interrupted says that the runner may be at work, and needs its stop grace.
	interrupted bool
}

// Lease waits for a ready runner, warm or new, and lends it until the lease is
// released. ctx governs the whole lease: when it ends, the lease is interrupted.
//
// If the runner failed to start, the error matches a [*runner.Diagnosis] with
// [errors.As]. Otherwise it matches ctx's error, [context.DeadlineExceeded] after
// MaxWait, [runner.ErrInvalid], [runner.ErrNoCapacity] for a full queue,
// [runner.ErrStandby] or [runner.ErrStopped].
func (d *Dispatcher) Lease(ctx context.Context, req LeaseRequest) (*Lease, error) {
	j, err := req.job()
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	l := &Lease{job: j, timeLimit: req.TimeLimit, granted: make(chan struct{}), caller: ctx}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	j.lease = l
	if err := d.submit(j); err != nil {
		l.cancel(err)
		return nil, err
	}
	var timeout <-chan time.Time
	if req.MaxWait > 0 {
		timeout = time.After(req.MaxWait)
	}
	var reason error
	select {
	case <-l.granted:
	case <-j.done:
	case <-ctx.Done():
		reason = contextError(ctx)
	case <-timeout:
		reason = fmt.Errorf("%w after %s", context.DeadlineExceeded, req.MaxWait)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if !j.began {
		j.cancel(reason)
		return nil, j.err
	}
	timer := time.AfterFunc(l.timeLimit, l.expire)
	context.AfterFunc(l.ctx, func() {
		timer.Stop()
		l.Interrupt() // It does nothing unless the caller's context is what ended.
	})
	return l, nil
}

func (req LeaseRequest) job() (*job, error) {
	var mistakes fields.List
	if req.MaxWait < 0 {
		mistakes.Addf("MaxWait", "is %s: give a positive time, or zero for no limit", req.MaxWait)
	}
	if req.TimeLimit < 0 {
		mistakes.Addf("TimeLimit", "is %s: give a positive time, or zero for the pool's", req.TimeLimit)
	}
	j := newJob(leases, req.Name, req.Pool, req.Labels, req.Metadata)
	j.validate(&mistakes)
	if len(req.Key) > maxNameLength {
		mistakes.Addf("Key", "has %d bytes: give at most %d", len(req.Key), maxNameLength)
	}
	j.key, j.info.Name = req.Key, cmp.Or(req.Name, req.Key)
	return j, mistakes.Err()
}

// Context ends when the lease does: make every call to the runner with it. Its
// [context.Cause] is a [*LostError] if the lease was taken away, [ErrReleased],
// [runner.ErrStopped] or [runner.ErrStandby] if the Manager no longer acts, or
// that of the context with which the lease was asked for.
func (l *Lease) Context() context.Context { return l.ctx }

// Log returns the runner's standard output and error since its start, with its
// secrets redacted. It serves a server whose calls do not stream their output.
// The log goes with the runner, so read what you need before [Lease.Release].
func (l *Lease) Log(ctx context.Context, opts runner.LogOptions) (io.ReadCloser, error) {
	return l.runner.Log(ctx, opts)
}

// Release says that the job has finished: the runner is killed, and the key is
// free at once. It does nothing if the lease has ended, so it can be deferred.
func (l *Lease) Release() {
	if l.caller.Err() != nil {
		l.Interrupt()
		return
	}
	l.end(runner.ResultUnknown, ErrReleased, false)
}

// Interrupt says that the job may be unfinished: the runner is signalled, and has
// the stop grace to save its state. The key is held until the runner has ended.
// It does nothing if the lease has ended.
func (l *Lease) Interrupt() { l.end(runner.ResultCancelled, ErrReleased, true) }

func (l *Lease) expire() {
	diagnosis := &runner.Diagnosis{
		Cause:   runner.CauseTimedOut,
		Message: fmt.Sprintf("the lease was not released within its time limit of %s", l.timeLimit),
		Hint:    "Release each lease when its job is done, or raise the time limit.",
	}
	l.end(runner.ResultFailed, &LostError{Runner: l.job.seat.name, Time: time.Now(), Diagnosis: diagnosis}, true)
}

func (l *Lease) end(result runner.Result, cause error, interrupted bool) {
	j, p := l.job, l.job.pool
	p.dispatcher.mu.Lock()
	defer p.unlock()
	if j.ended() {
		return
	}
	l.interrupted = interrupted
	p.dismiss(j.seat)
	j.end(result, cause)
	p.announceEnd(j)
	if !interrupted {
		p.dispatcher.freeKey(j)
	}
}

// LostError says that a lease was taken from its holder: its runner died or was
// aborted, or its time ran out. The job is not repeated, and no lock that it held
// elsewhere is undone; these facts let the holder judge such a lock.
type LostError struct {
	// Runner is the runner's name.
	Runner string
	// Time is when the runner ended, or else when the lease did.
	Time time.Time
	// Diagnosis says why.
	Diagnosis *runner.Diagnosis
}

// Error names the runner, the time and the diagnosis.
func (e *LostError) Error() string {
	return fmt.Sprintf("runner %s was lost at %s: %v", e.Runner, e.Time.Format(time.RFC3339), e.Diagnosis)
}

// Unwrap returns the diagnosis.
func (e *LostError) Unwrap() error { return e.Diagnosis }
