package agentpool

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// RequestTimeout bounds one request of a [Service], without its wait for a turn.
	RequestTimeout = 30 * time.Second
	// maxPages ends a list that a faulty server never would.
	maxPages = 1000
)

// Wait waits for a turn, or fails at once if that would outlast ctx.
func Wait(ctx context.Context, limiter *rate.Limiter) error {
	switch {
	case limiter.Wait(ctx) == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return &runner.Error{Kind: runner.ErrRateLimited, Err: errors.New("the rate limit leaves no turn before the call's deadline")}
	}
}

type statusError struct {
	error
	status int
}

// WithStatus returns err with the status of the refusal that it tells of, for [StatusOf].
func WithStatus(err error, status int) error { return statusError{err, status} }

// StatusOf returns the status with which err's call was refused, or zero.
func StatusOf(err error) int {
	refused, _ := errors.AsType[statusError](err)
	return refused.status
}

// PageQuery returns a copy of query, which may be nil, that asks for one page.
func PageQuery(query url.Values, number int) url.Values {
	paged := url.Values{"page[number]": {strconv.Itoa(number)}, "page[size]": {strconv.Itoa(PageSize)}}
	for name, values := range query {
		paged[name] = values
	}
	return paged
}

// ReadPages returns every page of the list at path, or fails. read returns a page
// and the number of the next, which is zero after the last.
func ReadPages[T any](path string, read func(number int) (items []T, next int, err error)) ([]T, error) {
	var all []T
	for number := 1; number <= maxPages; number++ {
		items, next, err := read(number)
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); next == 0 {
			return all, nil
		}
		if next != number+1 {
			break
		}
	}
	return nil, &runner.Error{Kind: runner.ErrTemporary, Err: fmt.Errorf("GET %s: the pages are out of order, or over %d", path, maxPages)}
}
