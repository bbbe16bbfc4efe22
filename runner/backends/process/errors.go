package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/runnerkit/runnerkit/runner"
)

// explain says what was being done, and gives a system error its kind and cause.
func explain(action string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", action, err)
	switch {
	case errors.As(err, new(*runner.Error)), errors.Is(err, runner.ErrInvalid),
		errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return &runner.Error{Kind: runner.ErrNoCapacity, Cause: runner.CauseDiskFull, Err: err}
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM):
		return &runner.Error{Kind: runner.ErrNoCapacity, Hint: hintLimits, Err: err}
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		return invalid("Check that the Manager's user can write to the backend's Dir and read its Install.", err)
	default:
		return &runner.Error{Kind: runner.ErrTemporary, Hint: "Check the host and the backend's Dir; the call is retried.", Err: err}
	}
}

const (
	hintLimits = "Raise the host's limits on processes, open files or memory, or lower the pool's maximum."
	hintUser   = "Run the Manager as root, or leave the backend's User empty."
)

func invalid(hint string, err error) error {
	return &runner.Error{Kind: runner.ErrInvalid, Cause: runner.CauseInvalidSpec, Hint: hint, Err: err}
}

func notFound(ref runner.Ref) error {
	return &runner.Error{Kind: runner.ErrNotFound, Err: fmt.Errorf("pool %q has no process %q", ref.Owner.Pool, ref.Name)}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func ignoreExisting(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
