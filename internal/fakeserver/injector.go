package fakeserver

import (
	"cmp"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
)

// Config configures an [Injector].
type Config struct {
	// Latency is added to each call: half before it takes effect, half after.
	Latency time.Duration
	// Seed fixes the draws of faults that have a Probability.
	Seed uint64
	// WriteError writes an error in the service's own form. Nil means plain text.
	WriteError func(w http.ResponseWriter, r *http.Request, status int)
}

// Injector stands before a server's handlers, and counts, delays and spoils
// their calls. It is safe for concurrent use, and runs no goroutine.
type Injector struct {
	writeError func(http.ResponseWriter, *http.Request, int)

	mu      sync.Mutex
	latency time.Duration
	random  *rand.Rand
	faults  []*armedFault
	calls   map[string]int
}

type armedFault struct {
	Fault
	skipped, fired int
	removed        chan struct{}
}

// NewInjector returns an Injector with no faults.
func NewInjector(cfg Config) *Injector {
	if cfg.WriteError == nil {
		cfg.WriteError = func(w http.ResponseWriter, _ *http.Request, status int) {
			http.Error(w, http.StatusText(status), status)
		}
	}
	return &Injector{
		writeError: cfg.WriteError,
		latency:    cfg.Latency,
		random:     rand.New(rand.NewPCG(cfg.Seed, 0)),
		calls:      map[string]int{},
	}
}

// Inject adds a fault, and returns a function that removes it and is safe to
// repeat. Of several faults that would spoil a call, the oldest does.
func (in *Injector) Inject(f Fault) (remove func()) {
	armed := &armedFault{Fault: f, removed: make(chan struct{})}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.faults = append(in.faults, armed)
	return sync.OnceFunc(func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.faults = slices.DeleteFunc(in.faults, func(a *armedFault) bool { return a == armed })
		close(armed.removed)
	})
}

// SetLatency replaces [Config.Latency] for later calls.
func (in *Injector) SetLatency(d time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.latency = d
}

// Calls returns how many calls of each operation have arrived, spoiled ones included.
func (in *Injector) Calls() map[string]int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return maps.Clone(in.calls)
}

// Wrap returns a handler that serves next as the named operation. The answer is
// held back until next returns, so next cannot stream.
func (in *Injector) Wrap(operation string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fault, latency := in.arrive(operation)
		timers.Sleep(r.Context(), latency/2)
		answer := newRecorder()
		switch {
		case fault == nil:
			next(answer, r)
		case fault.Effect == ErrorBefore:
			in.refuse(answer, r, fault.Fault)
		case fault.Effect == ErrorAfter:
			next(newRecorder(), r)
			in.refuse(answer, r, fault.Fault)
		case fault.Effect == DropAfter:
			next(newRecorder(), r)
			panic(http.ErrAbortHandler)
		case fault.Effect == Hang:
			// A server notices that its client has left only once the body is read.
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case <-r.Context().Done():
			case <-fault.removed:
			}
			panic(http.ErrAbortHandler)
		default:
			panic(http.ErrAbortHandler)
		}
		timers.Sleep(r.Context(), latency-latency/2)
		answer.copyTo(w)
	}
}

// arrive counts a call, and returns the fault that spoils it, if any.
func (in *Injector) arrive(operation string) (*armedFault, time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.calls[operation]++
	for _, f := range in.faults {
		switch {
		case f.Operation != "" && f.Operation != operation:
		case f.Times > 0 && f.fired >= f.Times:
		case f.skipped < f.Skip:
			f.skipped++
		case f.Probability == 0 || in.random.Float64() < f.Probability:
			f.fired++
			return f, in.latency
		}
	}
	return nil, in.latency
}

func (in *Injector) refuse(w http.ResponseWriter, r *http.Request, f Fault) {
	for name, values := range f.Header {
		w.Header()[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	status := cmp.Or(f.Status, http.StatusInternalServerError)
	if f.Body == "" && status >= http.StatusBadRequest {
		in.writeError(w, r, status)
		return
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, f.Body)
}
