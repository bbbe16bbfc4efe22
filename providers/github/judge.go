package github

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	exitOutdated = 7
	exitKilled   = 128 + 9
	// fatalSkew is the offset at which GitHub refuses a runner's tokens.
	fatalSkew = 5 * time.Minute
)

// Judge implements [runner.Judge]. run.sh exits 0 after most fatal errors, so
// the verdict rests on GitHub's word, and on the output.
func (p *provider) Judge(ctx context.Context, r runner.Runner, tail []string) (runner.Verdict, error) {
	known := p.client.cache.get(r.Name)
	if r.Ended && !exitedCleanly(r) {
		p.lose(r)
	}
	if r.WasBusy || known.job.ID != "" {
		return p.judgeAfterJob(ctx, r, known, tail), nil
	}
	said := readStart(ctx, r, tail)
	switch {
	case said.hadJob():
		return p.judgeAfterJob(ctx, r, known, tail), nil
	case said.flooded, r.Adopted && !said.whole:
		// A job may have begun unseen, and written these lines.
		return runner.Verdict{}, nil
	}
	return p.judgeWithoutJob(ctx, r, known, said), nil
}

func exitedCleanly(r runner.Runner) bool { return r.Instance.Exit != nil && r.Instance.Exit.Code == 0 }

func failed(diagnosis *runner.Diagnosis) runner.Verdict {
	return runner.Verdict{Ending: runner.EndingFailed, Diagnosis: diagnosis}
}

// judgeAfterJob takes from the output only that the listener or the worker died. A job
// that forges this gains nothing, since it could as well kill them.
func (p *provider) judgeAfterJob(ctx context.Context, r runner.Runner, known cachedRunner, tail []string) runner.Verdict {
	verdict := runner.Verdict{Outcome: known.outcome}
	// Once GitHub has the result, a runner may be removed before it exits.
	if !exitedCleanly(r) && (r.Instance.Exit != nil || known.outcome == nil) {
		return verdict
	}
	verdict.Ending = runner.EndingWorked
	if known.outcome != nil && known.outcome.Result == runner.ResultSucceeded {
		return verdict
	}
	said := readEnd(ctx, r, tail)
	if r.Instance.Exit == nil {
		said.forget(signListenerCrashed) // run.sh exits as soon as it has said that.
	}
	for _, s := range []sign{signListenerCrashed, signWorkerExited} {
		if said.last[s].crashCode() != 0 && !said.succeeded() {
			p.lose(r)
			verdict.Ending, verdict.Diagnosis = runner.EndingFailed, p.client.explain(said.last[s], r)
			break
		}
	}
	return verdict
}

// faults are the signs that fail a runner which had no job, the most telling first.
var faults = []sign{
	signRoot, signOutdated, signUnlistable, signClock, signUntrusted, signSpent, signUsedTwice,
	signUnconfigured, signCorrupt, signUnreachable, signListenerCrashed, signRestarting,
}

func (p *provider) judgeWithoutJob(ctx context.Context, r runner.Runner, known cachedRunner, said *output) runner.Verdict {
	wasOnline := said.listened || r.WasOnline || known.wasOnline
	stopped := !r.Instance.StoppedAt.IsZero()
	// A config that has served once was good, so its registration was deleted since.
	deleted := said.has(signDeleted) || said.has(signSpent) && wasOnline && !p.client.isSkewed()
	if deleted || known.withdrawn {
		said.forget(signSpent, signRestarting)
	}
	if deleted {
		said.forget(signUnreachable)
	}
	if stopped {
		said.forget(signListenerCrashed)
	}
	if exit := r.Instance.Exit; exit != nil && exit.Code == exitOutdated && !said.has(signOutdated) && !said.has(signRoot) {
		return failed(p.client.explain(statement{sign: signOutdated}, r))
	}
	for _, s := range faults {
		if said.has(s) {
			diagnosis := p.client.explain(said.last[s], r)
			if diagnosis.Cause == runner.CauseExited && said.has(signError) {
				diagnosis.Detail = transport.Clean(said.last[signError].line)
			}
			return failed(diagnosis)
		}
	}

	switch {
	case !exitedCleanly(r):
		return runner.Verdict{}
	case wasOnline, deleted:
		// GitHub removes idle runners, sometimes within minutes.
		return runner.Verdict{Ending: runner.EndingRetired}
	case known.withdrawn, stopped:
		return runner.Verdict{}
	case said.empty:
		// Only a record that was never used shows that no job was missed.
		if now, err := p.Lookup(ctx, r); err != nil || now.Presence != runner.PresencePending {
			return runner.Verdict{}
		}
	}
	return failed(&runner.Diagnosis{
		Cause:   runner.CauseNeverRegistered,
		Message: "the runner exited with code 0 before it listened for jobs",
		Detail:  transport.Clean(said.last[signError].line),
	})
}

// explain says what a statement of a fault means, and how to mend it.
func (c *Client) explain(s statement, r runner.Runner) *runner.Diagnosis {
	found := func(cause runner.Cause, message, hint string) *runner.Diagnosis {
		return &runner.Diagnosis{Cause: cause, Message: message, Hint: hint, Detail: transport.Clean(s.line)}
	}
	host, skew := c.scope.web.Hostname(), time.Duration(c.skew.Load())
	switch s.sign {
	case signOutdated:
		version := "this version"
		if s.subject != "" {
			version = "version " + transport.Clean(s.subject)
		}
		return found(runner.CauseRunnerOutdated, "GitHub no longer serves "+version+" of the runner",
			"Update "+cmp.Or(r.Instance.Facts.Image, "the runner's image or install")+" to a current release of actions/runner.")
	case signRoot:
		return found(runner.CauseInvalidSpec, "the runner refuses to run as root",
			"Run it as another user, or set RUNNER_ALLOW_RUNASROOT=1 in its environment.")
	case signUnlistable:
		return found(runner.CauseInvalidSpec, "the runner cannot list a directory above its own",
			"Let the runner's user read and enter the directory that the detail names.")
	case signClock:
		return found(runner.CauseClockSkew, "the runner's clock is over five minutes from GitHub's"+describeSkew(skew), "")
	case signUntrusted:
		message := "the runner does not trust the certificate of " + host
		if issuer := c.issuer.Load(); issuer != nil {
			message += fmt.Sprintf(", from the issuer %q", *issuer)
		}
		return found(runner.CauseTLSTrust, message, "")
	case signSpent:
		if c.isSkewed() {
			return found(runner.CauseClockSkew, "GitHub refused the runner's credentials"+describeSkew(skew), "")
		}
		return found(runner.CauseCredentialRejected, "GitHub refused the runner's config as spent, expired or deleted",
			"The next runner gets a new config. If this recurs, make runners start sooner, and check their host's clock.")
	case signUsedTwice:
		return found(runner.CauseCredentialRejected, "another process is using the runner's config",
			"Make sure that nothing restarts the runner's command, or runs it twice.")
	case signUnconfigured:
		return found(runner.CauseCredentialRejected, "the runner got no config",
			"Make sure that the command passes the variable "+envConfig+" on to run.sh.")
	case signCorrupt:
		return found(runner.CauseCredentialRejected, "the runner cannot read its config",
			"Make sure that the command passes the variable "+envConfig+" on to run.sh whole and unchanged.")
	case signUnreachable:
		return found(runner.CauseUnreachable, "the runner could not reach "+host, "Check the runner's network, proxy and DNS.")
	case signRestarting:
		return found(runner.CauseExited, "the runner's listener failed, and run.sh starts it again", "Read the error in the runner's log.")
	}

	part, code := "listener", s.crashCode()
	if s.sign == signWorkerExited {
		part = "worker"
	}
	crash := found(runner.CauseExited, fmt.Sprintf("the runner's %s died with exit code %d", part, code), "")
	if crash.ExitCode = &code; code == exitKilled {
		crash.Signal = "SIGKILL"
		crash.Hint = "Find what killed it: the kernel for lack of memory, or a step of the job."
	}
	return crash
}

func (c *Client) isSkewed() bool { return time.Duration(c.skew.Load()).Abs() >= fatalSkew }

func describeSkew(skew time.Duration) string {
	switch {
	case skew >= fatalSkew:
		return fmt.Sprintf("; the Manager's clock is %s ahead of GitHub's", skew)
	case skew <= -fatalSkew:
		return fmt.Sprintf("; the Manager's clock is %s behind GitHub's", -skew)
	}
	return ""
}
