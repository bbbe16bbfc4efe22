package github

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	exitOutdated = 7
	// fatalSkew is the offset at which GitHub refuses a runner's tokens.
	fatalSkew = 5 * time.Minute
)

// Judge implements [runner.Judge]. run.sh exits 0 after most fatal errors, so
// the verdict rests on GitHub's word, and on the output from before any job.
func (p *provider) Judge(ctx context.Context, r runner.Runner, tail []string) (runner.Verdict, error) {
	known := p.client.cache.get(r.Name)
	exit := r.Instance.Exit
	clean := exit != nil && exit.Code == 0
	if r.Ended && !clean {
		p.lose(r)
	}
	afterJob := runner.Verdict{Outcome: known.outcome}
	if clean || exit == nil && known.outcome != nil {
		afterJob.Ending = runner.EndingWorked
	}
	if r.WasBusy || known.job.ID != "" {
		return afterJob, nil
	}
	said := readOutput(ctx, r, tail)
	switch {
	case said.has(signJob):
		return afterJob, nil
	case said.flooded, r.Adopted && !said.whole:
		// A job may have begun unseen, and written these lines.
		return runner.Verdict{}, nil
	}
	if known.withdrawn {
		// The runner complains of what this Manager did.
		said.lines[signSpent] = ""
	}
	if diagnosis := p.client.diagnose(r, said); diagnosis != nil {
		return runner.Verdict{Ending: runner.EndingFailed, Diagnosis: diagnosis}, nil
	}

	switch {
	case !clean:
		return runner.Verdict{}, nil
	case said.has(signListening), said.has(signDeleted), r.WasOnline, known.wasOnline:
		// GitHub removes idle runners, sometimes within minutes.
		return runner.Verdict{Ending: runner.EndingRetired}, nil
	case known.withdrawn, !r.Instance.StoppedAt.IsZero():
		return runner.Verdict{}, nil
	case said.empty:
		// Only a record that was never used shows that no job was missed.
		if now, err := p.Lookup(ctx, r); err != nil || now.Presence != runner.PresencePending {
			return runner.Verdict{}, nil
		}
	}
	return runner.Verdict{Ending: runner.EndingFailed, Diagnosis: &runner.Diagnosis{
		Cause:   runner.CauseNeverRegistered,
		Message: "the runner exited with code 0 before it listened for jobs",
	}}, nil
}

// diagnose names the fault of a runner that had no job, or returns nil.
func (c *Client) diagnose(r runner.Runner, said *output) *runner.Diagnosis {
	found := func(s sign, cause runner.Cause, message, hint string) *runner.Diagnosis {
		return &runner.Diagnosis{Cause: cause, Message: message, Hint: hint, Detail: said.lines[s]}
	}
	host := c.scope.web.Hostname()
	skew := time.Duration(c.skew.Load())
	switch {
	case said.has(signOutdated), r.Instance.Exit != nil && r.Instance.Exit.Code == exitOutdated && !said.has(signRoot):
		version := "this version"
		if match := signPatterns[signOutdated].FindStringSubmatch(said.lines[signOutdated]); match != nil {
			version = "version " + match[1]
		}
		source := cmp.Or(r.Instance.Facts.Image, "the runner's image or install")
		return found(signOutdated, runner.CauseRunnerOutdated, "GitHub no longer serves "+version+" of the runner",
			"Update "+source+" to a current release of actions/runner.")
	case said.has(signRoot):
		return found(signRoot, runner.CauseInvalidSpec, "the runner refuses to run as root",
			"Run it as another user, or set RUNNER_ALLOW_RUNASROOT=1 in its environment.")
	case said.has(signClock):
		return found(signClock, runner.CauseClockSkew, "the runner's clock is over five minutes from GitHub's"+describeSkew(skew), "")
	case said.has(signSpent) && skew.Abs() >= fatalSkew:
		return found(signSpent, runner.CauseClockSkew, "GitHub refused the runner's credentials"+describeSkew(skew), "")
	case said.has(signUntrusted):
		message := "the runner does not trust the certificate of " + host
		if issuer := c.issuer.Load(); issuer != nil {
			message += fmt.Sprintf(", from the issuer %q", *issuer)
		}
		return found(signUntrusted, runner.CauseTLSTrust, message, "")
	case said.has(signSpent):
		return found(signSpent, runner.CauseCredentialRejected, "GitHub refused the runner's config as spent, expired or deleted",
			"The next runner gets a new config. If this recurs, make runners start sooner, and check their host's clock.")
	case said.has(signUsedTwice):
		return found(signUsedTwice, runner.CauseCredentialRejected, "another process is using the runner's config",
			"Make sure that nothing restarts the runner's command, or runs it twice.")
	case said.has(signUnconfigured):
		return found(signUnconfigured, runner.CauseCredentialRejected, "the runner got no config",
			"Make sure that the command passes the variable "+envConfig+" on to run.sh.")
	case said.has(signUnreachable) && !said.has(signDeleted):
		return found(signUnreachable, runner.CauseUnreachable, "the runner could not reach "+host,
			"Check the runner's network, proxy and DNS.")
	}
	return nil
}

func describeSkew(skew time.Duration) string {
	switch {
	case skew >= fatalSkew:
		return fmt.Sprintf("; the Manager's clock is %s ahead of GitHub's", skew)
	case skew <= -fatalSkew:
		return fmt.Sprintf("; the Manager's clock is %s behind GitHub's", -skew)
	}
	return ""
}
