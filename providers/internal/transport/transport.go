// Package transport is the HTTP mechanism that the providers share: the CA and
// the proxy, bearer tokens, rate budgets, call counts, capped bodies, and errors
// that a Manager can act on. It never retries a failure; that is the Manager's job.
//
// A provider's client has one [Transport], and sends requests through
// [Transport.Bearer] with a context from [WithCall]. Network failures and rate
// limits come back as a [*runner.Error]. Any other answer is a response, for the
// caller to read or to pass to [StatusError].
package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/runnerkit/runnerkit/runner"
)

const defaultMaxBody = 32 << 20

// Config configures a [Transport].
type Config struct {
	// Name begins the client's name in [runner.Usage]. It holds no secret.
	Name string
	// Network is the CA and the proxy. It must be valid.
	Network runner.Network
	// Base, if not nil, sends the requests, and Network is then ignored.
	Base http.RoundTripper
	// ReadLimit reads a response's rate limit. Nil means [ReadRetryAfter].
	ReadLimit func(resp *http.Response, body []byte) Limit
	// Admit, if not nil, is asked before each request is sent, and may make it
	// wait. done is called when the response has been read.
	Admit func(req *http.Request, call Call) (done func(), err error)
	// MaxBody is the size of the largest response. Zero means 32 MiB.
	MaxBody int64
}

// Call says how a request is accounted for.
type Call struct {
	// Operation comes from a small fixed set, such as "list_runners". Empty means "other".
	Operation string
	// Budget names the rate limit that the call spends. Empty means "api".
	Budget string
	// Shared, if not empty, names a second limit, which spans several budgets.
	Shared string
	// Expect lists the statuses from 400 up that are not counted as failures.
	Expect []int
	// Signed says that the credential holds this host's time, so that a wrong
	// clock explains a 401.
	Signed bool
}

type callKey struct{}

// WithCall returns a context whose requests are accounted for as call.
func WithCall(ctx context.Context, call Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

func callOf(req *http.Request) Call {
	call, _ := req.Context().Value(callKey{}).(Call)
	call.Operation, call.Budget = cmp.Or(call.Operation, "other"), cmp.Or(call.Budget, "api")
	return call
}

// Transport is an [http.RoundTripper] and a [runner.Meter] for one credential.
// It is safe for concurrent use.
type Transport struct {
	name      string
	base      func() http.RoundTripper
	readLimit func(*http.Response, []byte) Limit
	admit     func(*http.Request, Call) (func(), error)
	maxBody   int64

	mu      sync.Mutex
	calls   map[string]runner.CallCount
	budgets map[string]*budget
}

// New returns a Transport. It does no I/O.
func New(config Config) *Transport {
	t := &Transport{
		name:      config.Name + "#" + strings.ToLower(rand.Text()[:6]),
		base:      func() http.RoundTripper { return config.Base },
		readLimit: config.ReadLimit,
		admit:     config.Admit,
		maxBody:   cmp.Or(config.MaxBody, defaultMaxBody),
		calls:     map[string]runner.CallCount{},
		budgets:   map[string]*budget{},
	}
	if config.Base == nil {
		t.base = sync.OnceValue(func() http.RoundTripper { return newBase(config.Network) })
	}
	if t.readLimit == nil {
		t.readLimit = ReadRetryAfter
	}
	return t
}

// RoundTrip sends req unless its budget is paused. The response's body is
// already in memory, and holds no connection.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	call := callOf(req)
	done, err := t.enter(req, call)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	defer done()
	resp, body, err := t.exchange(req)
	if err != nil {
		t.count(call, req.Context().Err() != context.Canceled)
		return nil, err
	}
	limit := t.readLimit(resp, body)
	t.count(call, limit.Refused || resp.StatusCode >= http.StatusBadRequest && !slices.Contains(call.Expect, resp.StatusCode))
	budget := call.Budget
	if limit.Shared && call.Shared != "" {
		budget, limit = call.Shared, Limit{Refused: limit.Refused, PauseUntil: limit.PauseUntil}
	} else if call.Shared != "" {
		t.record(call.Shared, Limit{})
	}
	if until := t.record(budget, limit); limit.Refused {
		return nil, limitedError(describeResponse(resp), budget, until)
	}
	return resp, nil
}

// enter returns once req may be sent.
func (t *Transport) enter(req *http.Request, call Call) (done func(), err error) {
	if err := t.refusal(req, call); err != nil || t.admit == nil {
		return func() {}, err
	}
	if done, err = t.admit(req, call); err != nil {
		if req.Context().Err() != nil {
			err = networkError(req, err)
		}
		return nil, err
	}
	// A pause may have begun during the wait.
	if err := t.refusal(req, call); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

func (t *Transport) refusal(req *http.Request, call Call) error {
	for _, budget := range []string{call.Budget, call.Shared} {
		if until, paused := t.pausedUntil(budget); paused {
			return limitedError(describe(req)+": not sent", budget, until)
		}
	}
	return nil
}

func (t *Transport) exchange(req *http.Request) (*http.Response, []byte, error) {
	resp, err := t.base().RoundTrip(req)
	if err != nil {
		return nil, nil, networkError(req, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, t.maxBody+1))
	if err != nil {
		return nil, nil, networkError(req, err)
	}
	if int64(len(body)) > t.maxBody {
		return nil, nil, &runner.Error{
			Kind: runner.ErrTemporary,
			Err:  fmt.Errorf("%s: the response is over the limit of %d bytes", describe(req), t.maxBody),
		}
	}
	resp.Request, resp.Body = req, io.NopCloser(bytes.NewReader(body))
	return resp, body, nil
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}

func (t *Transport) count(call Call, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := t.calls[call.Operation]
	count.Operation = call.Operation
	count.Total++
	if failed {
		count.Failed++
	}
	t.calls[call.Operation] = count
}

// Usage returns the calls sent and the limits last seen, each sorted by name.
func (t *Transport) Usage() runner.Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	usage := runner.Usage{Client: t.name}
	for _, operation := range slices.Sorted(maps.Keys(t.calls)) {
		usage.Calls = append(usage.Calls, t.calls[operation])
	}
	for _, name := range slices.Sorted(maps.Keys(t.budgets)) {
		usage.Limits = append(usage.Limits, t.budgets[name].snapshot(name))
	}
	return usage
}
