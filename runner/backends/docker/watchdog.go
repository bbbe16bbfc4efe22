package docker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// pingInterval is how long calls may last before the engine is pinged, and the time between pings.
	pingInterval = 2 * time.Second
	// pingTimeout is generous, since an engine in a burst of starts is slow to answer anything.
	pingTimeout = 10 * time.Second
)

var errEngineSilent = errors.New("the engine has stopped answering")

// watchdog ends the calls to an engine that has stopped answering. No deadline could, since
// a pull may take minutes; and a connection that has hung stays so after the network is back.
type watchdog struct {
	mu sync.Mutex
	// calls are under way, and streams are open. Only calls are a reason to ping.
	calls, streams map[*context.CancelCauseFunc]struct{}
	// stopProbing is set while there are calls.
	stopProbing context.CancelFunc
}

// call runs do with a context that ends if the engine stops answering.
func call[T any](ctx context.Context, b *Backend, do func(context.Context, *engine) (T, error)) (result T, err error) {
	e, err := b.dialer.engine(ctx)
	if err != nil {
		return result, err
	}
	ctx, leave := e.watchdog.join(ctx, e, &e.watchdog.calls)
	defer leave()
	result, err = do(ctx, e)
	return result, blameSilence(ctx, err)
}

func (b *Backend) do(ctx context.Context, do func(context.Context, *engine) error) error {
	_, err := call(ctx, b, func(ctx context.Context, e *engine) (struct{}, error) { return struct{}{}, do(ctx, e) })
	return err
}

func blameSilence(ctx context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), errEngineSilent) {
		return failure(runner.ErrTemporary, runner.Diagnosis{
			Cause: runner.CauseUnreachable, Message: errEngineSilent.Error(), Hint: "Check the network to the Docker Engine, and its load; the call is retried.",
		})
	}
	return err
}

func (w *watchdog) join(ctx context.Context, api client.APIClient, set *map[*context.CancelCauseFunc]struct{}) (_ context.Context, leave func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	if *set = with(*set, &cancel, struct{}{}); len(w.calls) > 0 && w.stopProbing == nil {
		var probing context.Context
		probing, w.stopProbing = context.WithCancel(context.WithoutCancel(ctx))
		go w.probe(probing, api)
	}
	return ctx, func() {
		cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(*set, &cancel); len(w.calls) == 0 && w.stopProbing != nil {
			w.stopProbing()
			w.stopProbing = nil
		}
	}
}

func (w *watchdog) probe(ctx context.Context, api client.APIClient) {
	for timers.Sleep(ctx, pingInterval) {
		ping, cancel := context.WithTimeout(ctx, pingTimeout)
		_, err := api.Ping(ping, client.PingOptions{})
		// A refusal is an answer, which the calls get too.
		if err != nil && errors.Is(ping.Err(), context.DeadlineExceeded) {
			w.endAll(api)
		}
		cancel()
	}
}

func (w *watchdog) endAll(api client.APIClient) {
	_ = api.Close() // It drops only the idle connections, which may have hung too.
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, set := range []map[*context.CancelCauseFunc]struct{}{w.calls, w.streams} {
		for cancel := range set {
			(*cancel)(errEngineSilent)
		}
	}
}
