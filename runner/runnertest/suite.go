package runnertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	defaultTimeout = 2 * time.Minute
	// quietTime is how long a suite waits to see that something does not happen.
	quietTime    = 1500 * time.Millisecond
	firstPoll    = 5 * time.Millisecond
	slowestPoll  = 250 * time.Millisecond
	rewatchAfter = 100 * time.Millisecond
)

// trial is one subtest of a suite.
type trial struct {
	*testing.T
	timeout time.Duration
	// owner belongs to this trial alone, so that trials can share a location.
	owner runner.Owner
}

// runTrial runs body as a parallel subtest, in a bubble of its own if virtual is set.
func runTrial(t *testing.T, name string, timeout time.Duration, virtual bool, body func(trial)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		var skipped bool
		run := func(t *testing.T) {
			defer func() { skipped = t.Skipped() }()
			owner := runner.Owner{Manager: "suite-" + strings.ToLower(rand.Text()[:8]), Pool: "a"}
			body(trial{T: t, timeout: cmp.Or(timeout, defaultTimeout), owner: owner})
		}
		if virtual {
			synctest.Test(t, run)
		} else {
			run(t)
		}
		if skipped {
			t.SkipNow() // A skip inside a bubble would show as a pass.
		}
	})
}

// ctx bounds one call. It still works during cleanup.
func (t trial) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), t.timeout)
	t.Cleanup(cancel)
	return ctx
}

// neighbours returns the owners that are easiest to mistake for the trial's own.
func (t trial) neighbours() []runner.Owner {
	return []runner.Owner{
		{Manager: t.owner.Manager, Pool: t.owner.Pool + "-b"},
		{Manager: t.owner.Manager + "-b", Pool: t.owner.Pool},
	}
}

// await calls check until it returns nil, and fails with its last error at the timeout.
func (t trial) await(what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(t.timeout)
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", t.timeout, what, err)
		}
		time.Sleep(pause)
	}
}

// returns fails if call has not returned by the timeout.
func (t trial) returns(what string, call func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
	case <-time.After(t.timeout):
		t.Fatalf("%s did not return within %s", what, t.timeout)
	}
}

// unless returns nil if ok, and otherwise the reason, for [trial.await].
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// cancelled returns a context that has ended.
func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// feed keeps the news of one watcher.
type feed[News any] struct {
	// stop ends the watch and waits for it to return.
	stop func()

	mu       sync.Mutex
	news     []News
	watching bool
	late     bool
}

// watch calls watcher as a Manager does: again whenever it returns, until the trial ends.
func watch[News any](t trial, watcher func(context.Context, func(News)) error) *feed[News] {
	f := new(feed[News])
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			f.setWatching(true)
			err := watcher(ctx, f.report)
			f.setWatching(false)
			if timers.Sleep(ctx, rewatchAfter) {
				t.Logf("Watch returned early: %v", err)
			}
		}
	}()
	f.stop = func() {
		cancel()
		t.returns("Watch, after its context ended,", func() { <-done })
	}
	t.Cleanup(func() {
		f.stop()
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.late {
			t.Error("Watch reported news after it had returned")
		}
	})
	return f
}

func (f *feed[News]) setWatching(watching bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watching = watching
}

func (f *feed[News]) report(news News) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.news = append(f.news, news)
	f.late = f.late || !f.watching
}

// all returns the news so far, which later reports do not change.
func (f *feed[News]) all() []News {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.news[:len(f.news):len(f.news)]
}

// expect waits for news that matches, ignoring the first skip reports.
func (f *feed[News]) expect(t trial, what string, skip int, matches func(News) bool) {
	t.Helper()
	t.await(what, func() error {
		all := f.all()[skip:]
		for _, news := range all {
			if matches(news) {
				return nil
			}
		}
		return fmt.Errorf("the news so far is %+v", all)
	})
}

func isNotFound(err error) bool { return errors.Is(err, runner.ErrNotFound) }
