package direct

import (
	"context"
	"fmt"
	"io"
	"maps"
	"regexp"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,199}$`)

// Submit queues cmd under the caller's own ID, and returns without waiting for it. The
// command outlives its caller, and once it has a runner, the Manager too: one that is
// still queued at a restart is forgotten, and can be submitted again.
//
// While a command with that ID waits or runs, or its result is kept, the error matches
// [runner.ErrBusy]. So a caller who is unsure can always submit again.
func (d *Dispatcher) Submit(ctx context.Context, id string, cmd Command) error {
	var mistakes fields.List
	if !validID.MatchString(id) {
		mistakes.Addf("ID", "is %.40q: give up to 200 letters, digits and \"._:/-\", with a letter or a digit first", id)
	}
	if cmd.Output != nil {
		mistakes.Addf("Output", "is set, but nobody stays to write it: give it to Attach")
	}
	j, err := cmd.job(&mistakes)
	if err != nil {
		return err
	}
	j.info.ID = id
	earlier, err := d.lockDetached(ctx, id)
	if err != nil {
		return err
	}
	defer d.mu.Unlock()
	if earlier != nil {
		return &runner.Error{Kind: runner.ErrBusy, Hint: "Attach to it, or choose another ID.", Err: fmt.Errorf("command %q was submitted before", id)}
	}
	if err := d.enqueue(j); err != nil {
		return err
	}
	j.command.keep, d.detached[id] = j.pool.provider.commands.KeepResults, j
	j.pool.settle()
	return nil
}

// Attach writes all the output of a submitted command to w, which may be nil, and returns
// when it has ended, as [Dispatcher.Run] does. Any number of callers may attach, and the
// command goes on if ctx ends. An ID that is unknown or has expired gives [runner.ErrNotFound].
func (d *Dispatcher) Attach(ctx context.Context, id string, w io.Writer) (Result, error) {
	result := Result{ExitCode: -1}
	j, err := d.lockKnown(ctx, id)
	if err != nil {
		return result, err
	}
	d.mu.Unlock()
	select {
	case <-j.command.running:
	case <-j.done:
	case <-ctx.Done():
	}
	if w != nil && isClosed(j.command.running) {
		result.OutputErr = newOutput(ctx, w).copy(j.command.runner, j.done)
	}
	select {
	case <-j.done:
		return j.describeEnd(result)
	case <-ctx.Done():
		return result, contextError(ctx)
	}
}

// Cancel withdraws a submitted command, or has it stopped if it runs. It does not wait for that.
func (d *Dispatcher) Cancel(ctx context.Context, id string) error {
	j, err := d.lockKnown(ctx, id)
	if err != nil {
		return err
	}
	defer d.mu.Unlock()
	switch p := j.pool; {
	case j.ended():
	case !j.began:
		j.cancel(context.Canceled)
	default:
		if s := p.provider.seatOf(p, j.command.runner); s != nil {
			p.dismiss(s)
		}
	}
	return nil
}

// lockKnown is lockDetached for a command that must exist.
func (d *Dispatcher) lockKnown(ctx context.Context, id string) (*job, error) {
	j, err := d.lockDetached(ctx, id)
	if err == nil && j == nil {
		d.mu.Unlock()
		err = &runner.Error{
			Kind: runner.ErrNotFound, Err: fmt.Errorf("there is no command %.200q", id),
			Hint: "Its result has expired, or it was never submitted, or it was still queued at a restart.",
		}
	}
	return j, err
}

// lockDetached returns the command with the given ID. Before it returns nil, it waits until
// every pool has listed its runners. Unless it fails, it leaves the dispatcher locked.
func (d *Dispatcher) lockDetached(ctx context.Context, id string) (*job, error) {
	for {
		d.mu.Lock()
		if j := d.detached[id]; j != nil && !j.expired() {
			return j, nil
		}
		p := d.unlistedPool()
		if p == nil {
			return nil, nil
		}
		changed, err := d.poolsChanged, p.closed()
		d.mu.Unlock()
		if err != nil {
			return nil, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w, while waiting for the runners of pool %q to be listed", contextError(ctx), p.owner.Pool)
		}
	}
}

func (d *Dispatcher) unlistedPool() *pool {
	for _, p := range d.pools {
		if p.provider != nil && p.provider.kind == commands && p.mode != runner.ModeStopped && !p.listed {
			return p
		}
	}
	return nil
}

func (d *Dispatcher) announcePools() {
	close(d.poolsChanged)
	d.poolsChanged = make(chan struct{})
}

// expired reports whether a detached command's ID is free again.
func (j *job) expired() bool {
	return j.ended() && (j.seat == nil || j.seat.finished) && time.Since(j.command.endedAt) >= j.command.keep
}

// Sweep learns which commands were inherited, and forgets those that have expired.
func (v *commandProvider) Sweep(_ context.Context, req runner.SweepRequest) error {
	d := v.dispatcher
	p := d.lock(req.Owner)
	defer p.unlock()
	known := map[*job]bool{}
	for _, r := range req.Runners {
		known[p.inherit(r)] = true
	}
	p.forgetRemnants(known)
	maps.DeleteFunc(d.detached, func(_ string, j *job) bool { return j.expired() })
	if !p.listed && p.mode != runner.ModeStandby && p.mode != runner.ModeStopped {
		p.listed = true
		d.announcePools()
	}
	return nil
}

// forgetRemnants frees the IDs of inherited commands whose runners have left the sweeps
// with no final record. The Manager gives none for the mere remnant of an instance.
func (p *pool) forgetRemnants(known map[*job]bool) {
	for id, j := range p.dispatcher.detached {
		switch {
		case j.pool != p || !j.command.inherited || j.ended():
		case known[j]:
			j.command.swept = true
		case j.command.swept:
			j.end(runner.ResultUnknown, fmt.Errorf("command %q is %w: only a remnant of its runner was left", id, runner.ErrNotFound))
			delete(p.dispatcher.detached, id)
		}
	}
}

// inherit returns the job of r, if that is a command which was submitted to an earlier Manager.
func (p *pool) inherit(r runner.Runner) *job {
	labels, endedAt := r.Instance.Labels, r.Instance.EndedAt
	if !r.Adopted || labels.Keep == 0 || !endedAt.IsZero() && time.Since(endedAt) >= labels.Keep {
		return nil
	}
	j := p.dispatcher.detached[labels.Job]
	if j == nil {
		j = newJob(commands, "", "", nil, nil)
		j.info.ID, j.pool, j.began = labels.Job, p, true
		j.command = &commandState{runner: r, running: make(chan struct{}), inherited: true, keep: labels.Keep}
		close(j.command.running)
		p.dispatcher.detached[labels.Job] = j
		p.jobs++
	}
	if !j.command.inherited || j.command.runner.Name != r.Name {
		return nil
	}
	return j
}

// forgetDetached leaves the pool's submitted commands to the next Manager.
func (p *pool) forgetDetached() {
	p.listed = false
	for id, j := range p.dispatcher.detached {
		if j.pool == p {
			j.end(runner.ResultUnknown, fmt.Errorf("command %q is left to the next manager: %w", id, p.closed()))
			delete(p.dispatcher.detached, id)
		}
	}
}
