package docker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/errdefs"

	"github.com/runnerkit/runnerkit/runner"
)

// daemonPrefix is what the client puts before the engine's own words.
const daemonPrefix = "Error response from daemon: "

// failure returns an error that [runner.Diagnose] turns into d.
func failure(kind error, d runner.Diagnosis) error {
	return &runner.Error{Kind: kind, Err: &diagnosed{diagnosis: &d}}
}

// diagnosed is a diagnosis and, if there is one, the error that it explains.
type diagnosed struct {
	diagnosis *runner.Diagnosis
	err       error
}

func (d *diagnosed) Error() string { return d.diagnosis.Message }

func (d *diagnosed) Unwrap() []error {
	if d.err == nil {
		return []error{d.diagnosis}
	}
	return []error{d.diagnosis, d.err}
}

// amend changes the diagnosis in err, if it has one, and returns err.
func amend(err error, change func(*runner.Diagnosis)) error {
	if d, ok := errors.AsType[*runner.Diagnosis](err); ok {
		change(d)
	}
	return err
}

// unshared returns err with a diagnosis of its own, which one of many callers may amend.
func unshared(err error) error {
	outer, _ := errors.AsType[*runner.Error](err)
	inner, ok := errors.AsType[*diagnosed](err)
	if !ok {
		return err
	}
	return &runner.Error{Kind: outer.Kind, Err: &diagnosed{diagnosis: new(*inner.diagnosis), err: inner.err}}
}

func notFound(ref runner.Ref) error {
	return &runner.Error{Kind: runner.ErrNotFound, Err: fmt.Errorf("the engine has no container of %s", ref.Name)}
}

// explain gives a failed call to the engine its kind and its cause. The kind is
// never ErrNotFound: only a caller knows whether an absence is the instance's.
func explain(action string, err error) error {
	if err == nil {
		return nil
	}
	words := strings.TrimPrefix(err.Error(), daemonPrefix)
	kind, d := runner.ErrTemporary, runner.Diagnosis{Cause: causeIn(words), Message: action + ": " + words, Detail: words}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		d.Cause = runner.CauseTimedOut
	case errors.As(err, new(*tls.CertificateVerificationError)):
		d.Cause, d.Hint = runner.CauseTLSTrust, "Put the issuer of the engine's certificate in ca.pem, in its certificate directory."
	case errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err),
		containsAny(words, "permission denied while trying to connect", "client authentication (--tlsverify)", "tls: certificate required"):
		kind, d.Cause = runner.ErrUnauthorized, runner.CauseCredentialRejected
		d.Hint = "Give this process the right to use the engine: access to its socket, or a client certificate."
	case d.Cause == runner.CauseDiskFull:
		kind = runner.ErrNoCapacity
	case d.Cause != "":
		kind = runner.ErrInvalid
	case errdefs.IsInvalidArgument(err), errdefs.IsNotFound(err):
		kind, d.Cause = runner.ErrInvalid, runner.CauseInvalidSpec
	default:
		d.Cause, d.Hint = runner.CauseUnreachable, "Check that the Docker Engine is up, and read its log; the call is retried."
	}
	return &runner.Error{Kind: kind, Err: &diagnosed{diagnosis: &d, err: err}}
}

// causeIn returns the cause that the engine's words name, if any.
func causeIn(words string) runner.Cause {
	switch {
	case containsAny(words, "no space left on device", "disk quota exceeded"):
		return runner.CauseDiskFull
	case containsAny(words, "exec format error", "no matching manifest for", "no match for platform", "does not match the specified platform"):
		return runner.CauseWrongArchitecture
	case containsAny(words, "executable file not found", "no command specified", `exec: "`):
		return runner.CauseBadCommand
	case containsAny(words, "oom-killed", "memory limit too low"):
		return runner.CauseOutOfMemory
	case containsAny(words, "unable to find user", "unable to find group", "error mounting", "could not select device driver"):
		return runner.CauseInvalidSpec
	default:
		return ""
	}
}

// containsAny ignores the case of text. The phrases are in lower case.
func containsAny(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// unlessGone drops the error of a call on something that no longer exists.
func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
