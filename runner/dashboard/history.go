package dashboard

import (
	"context"
	"errors"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// mostReaders is how many requests read the history at once. The advisor is one more.
	mostReaders = 2
	// readTimeout includes the wait for a turn.
	readTimeout = 4 * time.Second
)

var errNoHistory = &runner.Error{Kind: runner.ErrNotFound, Err: errors.New("the dashboard has no history: set dashboard.Config.History")}

// fromHistory bounds how many requests may read at once, and for how long.
func fromHistory[T any](d *Dashboard, read part[T]) part[T] {
	return func(ctx context.Context, chosen selection) (data T, err error) {
		if d.config.History == nil {
			return data, errNoHistory
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		select {
		case d.readers <- struct{}{}:
			defer func() { <-d.readers }()
			if data, err = read(ctx, chosen); err == nil || ctx.Err() == nil {
				return data, err
			}
		case <-ctx.Done():
		}
		return data, errors.New("the history gave no answer in time")
	}
}
