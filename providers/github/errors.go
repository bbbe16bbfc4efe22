package github

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// refusal is an answer with an unwanted status. It is the Err of a [runner.Error].
type refusal struct {
	error
	status int
	// exception is the scale set service's name for the error, and message GitHub's words.
	exception, message string
}

// refused explains resp. Its kind is never [runner.ErrNotFound], which promises
// certain absence: GitHub also answers 404 for what a credential may not see.
func refused(resp *http.Response, exception, message string) *runner.Error {
	failure := transport.StatusError(resp, message)
	failure.Err = &refusal{error: failure.Err, status: resp.StatusCode, exception: exception, message: message}
	if errors.Is(failure, runner.ErrNotFound) {
		failure.Kind = runner.ErrTemporary
	}
	return failure
}

func refusalOf(err error) refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return *r
	}
	return refusal{}
}

func statusOf(err error) int { return refusalOf(err).status }

func isException(err error, name string) bool {
	return strings.Contains(refusalOf(err).exception, name)
}

// detached hides the status of a failed token exchange, so that the call which
// needed the token cannot take it for its own answer, such as "already deleted".
func detached(err error) error {
	failure, ok := errors.AsType[*runner.Error](err)
	if !ok || statusOf(err) == 0 {
		return err
	}
	plain := *failure
	plain.Err = errors.New(failure.Error())
	return &plain
}

// unusable explains a success whose body is not what was promised.
func unusable(resp *http.Response, why string) error {
	failure := transport.StatusError(resp, "the answer is unusable: "+why)
	failure.Kind = runner.ErrTemporary
	return failure
}

func unknownGroup(s scope, group string) error {
	return &runner.Error{
		Kind: runner.ErrInvalid,
		Hint: "Create the group under Settings, Actions, Runner groups, or mend its name.",
		Err:  fmt.Errorf("%s has no runner group %q", s.web, group),
	}
}
