package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/historydb"
	"github.com/runnerkit/runnerkit/internal/advice"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// mostJobs bounds one answer of GET /api/jobs.
const mostJobs = 10_000

// serveHistory answers with what read gets from the history.
func serveHistory[T any](s *Server, read func(context.Context, *history.History, *http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		store := s.history
		if store.History == nil {
			respond(w, http.StatusServiceUnavailable, api.Refusal{Error: "the daemon keeps no history: " + store.Problem()})
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), historydb.QueryTimeout)
		defer cancel()
		var answer T
		var err error
		select {
		case s.readers <- struct{}{}:
			answer, err = read(ctx, store.History, r)
			<-s.readers
		case <-ctx.Done():
			err = ctx.Err()
		}
		switch {
		case err == nil:
			respond(w, http.StatusOK, answer)
		case errors.Is(err, runner.ErrInvalid):
			respond(w, http.StatusBadRequest, api.Refusal{Error: err.Error()})
		case errors.Is(err, runner.ErrNotFound):
			respond(w, http.StatusNotFound, api.Refusal{Error: err.Error()})
		case ctx.Err() != nil:
			respond(w, http.StatusServiceUnavailable, api.Refusal{Error: "the history gave no answer in time: ask for a shorter period, or " + store.Mend})
		default:
			respond(w, http.StatusServiceUnavailable, api.Refusal{Error: store.Explain(err)})
		}
	}
}

func readJobs(ctx context.Context, h *history.History, r *http.Request) (list api.JobList, err error) {
	form := r.URL.Query()
	q := history.JobQuery{
		Pools: form["pool"], ID: form.Get("id"), RunID: form.Get("run"), Runner: form.Get("runner"), Project: form.Get("project"),
		Result: runner.Result(form.Get("result")), Cause: runner.Cause(form.Get("cause")),
	}
	if !slices.Contains([]runner.Result{"", runner.ResultSucceeded, runner.ResultFailed, runner.ResultCancelled, runner.ResultUnknown}, q.Result) {
		return list, badParameter(form, "result", "succeeded, failed, cancelled or unknown")
	}
	limit := mostJobs
	if form.Has("limit") {
		if limit, err = strconv.Atoi(form.Get("limit")); err != nil || limit < 1 || limit > mostJobs {
			return list, badParameter(form, "limit", fmt.Sprint("a number from 1 to ", mostJobs))
		}
	}
	if q.Since, q.Until, err = period(form); err != nil {
		return list, err
	}
	list.Jobs, q.Limit = []history.Job{}, limit+1
	for job, err := range h.Jobs(ctx, q) {
		if err != nil {
			return list, err
		}
		if list.More = len(list.Jobs) == limit; !list.More {
			list.Jobs = append(list.Jobs, job)
		}
	}
	list.Gaps, err = h.Gaps(ctx, q.Since, q.Until)
	return list, err
}

func readUsage(ctx context.Context, h *history.History, r *http.Request) (report api.UsageReport, err error) {
	form := r.URL.Query()
	q := history.UsageQuery{By: history.Grouping(form.Get("by")), Pools: form["pool"]}
	if q.Since, q.Until, err = period(form); err != nil {
		return report, err
	}
	if report.Rows, err = h.Usage(ctx, q); err != nil {
		return report, err
	}
	report.Gaps, err = h.Gaps(ctx, q.Since, q.Until)
	return report, err
}

func readRunner(ctx context.Context, h *history.History, r *http.Request) (history.Runner, error) {
	return h.Runner(ctx, r.PathValue("runner"))
}

func period(form url.Values) (since, until time.Time, err error) {
	since, sinceErr := moment(form, "since")
	until, untilErr := moment(form, "until")
	if err = errors.Join(sinceErr, untilErr); err == nil && !until.IsZero() && until.Before(since) {
		err = badParameter(form, "until", "a time after since")
	}
	return since, until, err
}

// moment reads a time, a date in UTC, or how long ago.
func moment(form url.Values, key string) (time.Time, error) {
	text := form.Get(key)
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	var ago config.Duration
	if ago.UnmarshalText([]byte(text)) != nil {
		return time.Time{}, badParameter(form, key, "how long ago, a date or a time, such as 7d, 2026-03-01 or 2026-03-01T09:00:00Z")
	}
	return time.Now().Add(-time.Duration(ago)), nil
}

func badParameter(form url.Values, key, wanted string) error {
	return &runner.Error{Kind: runner.ErrInvalid, Err: fmt.Errorf("%s is %.60q: give %s", key, form.Get(key), wanted)}
}

func (s *Server) readTraffic(ctx context.Context, h *history.History, r *http.Request) (advice.Traffic, error) {
	status, name := s.manager.Status(), r.PathValue("pool")
	if status.Pool(name).Name == "" {
		return advice.Traffic{}, &runner.Error{Kind: runner.ErrNotFound, Err: api.NoSuchPool(status, name)}
	}
	t, err := advice.Read(ctx, h, name, historydb.MostTraffic)
	t.Max = status.Pool(name).Max
	return t, err
}
