package direct

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Commands returns the provider of a pool that runs commands, and that jobs can
// select by the given labels. The pool keeps no runner warm, since each command
// gets a fresh one. Commands that an earlier Manager started run to their end.
func (d *Dispatcher) Commands(labels ...string) runner.Provider {
	return d.commandProvider(CommandsConfig{Labels: labels})
}

// CommandsWith is [Dispatcher.Commands] with every setting.
func (d *Dispatcher) CommandsWith(config CommandsConfig) (runner.Provider, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	return d.commandProvider(config), nil
}

func (d *Dispatcher) commandProvider(config CommandsConfig) *commandProvider {
	config.Images, config.KeepResults = slices.Clone(config.Images), cmp.Or(config.KeepResults, time.Hour)
	return &commandProvider{provider{dispatcher: d, kind: commands, labels: slices.Clone(config.Labels), commands: config}}
}

type commandProvider struct{ provider }

// commandStopGrace can be short, since only a cancelled command is ever signalled.
const commandStopGrace = 30 * time.Second

func (v *commandProvider) Describe() runner.ProviderInfo {
	info := v.describe()
	info.BoundOnly, info.LongestJob = true, commandStopGrace
	info.Follower, info.Judge, info.Sweeper = v, v, v
	return info
}

func (v *commandProvider) Register(_ context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	if req.Job == "" {
		return runner.Enrollment{}, fmt.Errorf("runner %s has no command: %w", req.Name, runner.ErrNotFound)
	}
	p := v.dispatcher.lock(req.Owner)
	defer p.unlock()
	s, err := p.enroll(req)
	if err != nil {
		return runner.Enrollment{}, err
	}
	return runner.Enrollment{Runner: s.job.command.template, Keep: s.job.command.keep}, nil
}

func (v *commandProvider) Retire(_ context.Context, r runner.Runner) (runner.Retirement, error) {
	p := v.dispatcher.lock(r.Owner)
	defer p.unlock()
	s := v.seatOf(p, r)
	switch {
	case s == nil || s.retired || r.Ended:
	case s.presence != runner.PresenceBusy && r.Instance.Phase != runner.PhaseRunning:
	case s.dismissed:
		return runner.RetireStopFirst, nil
	default:
		return runner.RetireBusy, nil
	}
	return p.retire(s), nil
}

func (v *commandProvider) Follow(_ context.Context, r runner.Runner) {
	p := v.dispatcher.lock(r.Owner)
	defer p.unlock()
	p.inherit(r)
	if s := v.seatOf(p, r); s != nil && s.job != nil && !s.job.ended() {
		p.beginCommand(s, r)
	}
}

func (p *pool) beginCommand(s *seat, r runner.Runner) {
	if !s.job.began {
		p.begin(s)
		s.job.command.runner = r
		close(s.job.command.running)
	}
}

func (v *commandProvider) Judge(_ context.Context, r runner.Runner, _ []string) (runner.Verdict, error) {
	p := v.dispatcher.lock(r.Owner)
	defer p.unlock()
	outcome := &runner.Outcome{Runner: r.Name, Job: runner.Job{ID: r.Instance.Labels.Job}, Result: runner.ResultFailed}
	s := p.seats[r.Name]
	if s != nil && s.job != nil {
		outcome.Job = s.job.info
	}
	switch exit := r.Instance.Exit; {
	case s != nil && s.dismissed:
		outcome.Result = runner.ResultCancelled
	case exit != nil && exit.Code == 0 && r.Instance.Problem == nil:
		outcome.Result = runner.ResultSucceeded
	case exit != nil:
	case r.Instance.Problem != nil && r.Instance.Problem.Cause == runner.CauseBadCommand:
		// The command is the job's, so one caller's typo must not hold up the pool.
	case s != nil && s.presence == runner.PresenceBusy:
		return runner.Verdict{Ending: runner.EndingFailed, Outcome: outcome}, nil
	default:
		return runner.Verdict{}, nil
	}
	return runner.Verdict{Ending: runner.EndingWorked, Outcome: outcome}, nil
}

func (v *commandProvider) Finish(ctx context.Context, record runner.Record) {
	if out := v.answer(record); out != nil {
		out.drain(ctx, record.Instance.Phase >= runner.PhaseEnded)
	}
}

// answer ends or requeues the job of record's runner, and returns its output if
// the log must be kept for that.
func (v *commandProvider) answer(record runner.Record) *output {
	p := v.dispatcher.lock(record.Owner)
	defer p.unlock()
	s := p.finish(record)
	if j := p.inherit(record.Runner); j != nil && !j.ended() {
		j.conclude(record, s != nil && s.dismissed)
	}
	if s == nil || s.job == nil || s.job.ended() {
		return nil
	}
	j, instance := s.job, record.Instance
	if instance.Exit != nil || instance.Phase == runner.PhaseRunning || !instance.StartedAt.IsZero() {
		p.beginCommand(s, record.Runner)
	}
	if !j.began && j.survives(record) {
		p.requeue(j)
		return nil
	}
	j.conclude(record, s.dismissed)
	if !j.began {
		return nil
	}
	return j.command.output
}

// conclude ends a command as its runner's record says.
func (j *job) conclude(record runner.Record, cancelled bool) {
	j.command.record, j.command.endedAt = &record, record.Instance.EndedAt
	switch exit := record.Instance.Exit; {
	case cancelled:
		j.end(runner.ResultCancelled, context.Canceled)
	case exit != nil && exit.Code == 0 && !failed(record):
		j.end(runner.ResultSucceeded, nil)
	case exit != nil:
		j.end(runner.ResultFailed, failureOf(record, runner.Diagnosis{
			Cause: runner.CauseJobFailed, Message: fmt.Sprintf("the command exited with code %d", exit.Code),
		}))
	default:
		j.end(runner.ResultFailed, failureOf(record, runner.Diagnosis{
			Cause: runner.CauseAborted, Message: "the runner was removed before its command had ended",
		}))
	}
}
