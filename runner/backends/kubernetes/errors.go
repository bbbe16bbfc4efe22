package kubernetes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/runnerkit/runnerkit/runner"
)

const roleHint = "Bind the Role in runner/backends/kubernetes/role.yaml to this account, in the runners' namespace."

// explain gives an error of the API its kind. It returns nil for a nil err.
func explain(action string, err error) error {
	if err == nil {
		return nil
	}
	explained := &runner.Error{Kind: runner.ErrTemporary, Err: fmt.Errorf("%s: %w", action, err)}
	// Quotas, access control and admission all answer 403, so only the words tell them apart.
	forbidden := func(phrases ...string) bool {
		return apierrors.IsForbidden(err) && containsAny(err.Error(), phrases...)
	}
	switch {
	case forbidden("exceeded quota", "status unknown for quota"):
		explained.Kind = runner.ErrNoCapacity
	case forbidden(`" cannot `):
		explained.Kind, explained.Hint = runner.ErrUnauthorized, roleHint
	case apierrors.IsUnauthorized(err):
		explained.Kind, explained.Hint = runner.ErrUnauthorized, "Renew the credential in the kubeconfig."
	case apierrors.IsNotFound(err) && strings.HasPrefix(action, "get "):
		explained.Kind = runner.ErrNotFound
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsInvalid(err),
		apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		explained.Kind = runner.ErrInvalid
	case apierrors.IsTooManyRequests(err):
		seconds, _ := apierrors.SuggestsClientDelay(err)
		explained.Kind, explained.RetryAt = runner.ErrRateLimited, time.Now().Add(time.Duration(max(seconds, 1))*time.Second)
		explained.Hint = "The API server is overloaded; if this recurs, give this account a FlowSchema of higher priority."
	}
	return explained
}

func notFound(ref runner.Ref) error {
	return &runner.Error{Kind: runner.ErrNotFound, Err: fmt.Errorf("pool %q has no runner %q", ref.Owner.Pool, ref.Name)}
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func ignoreNotFound(err error) error {
	if errors.Is(err, runner.ErrNotFound) {
		return nil
	}
	return err
}
