//go:build linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/internal/rig/testbed"
)

const (
	// faultChance is that of each of the five effects.
	faultChance = 0.01
	// faultStatus is one that the fakes give for nothing else.
	faultStatus = http.StatusBadGateway
	// longestHang is above the daemon's callTimeout, so some hangs end at each side.
	longestHang = 3 * time.Second
)

// front serves a fake service or an engine's proxy, and counts its faults.
type front struct {
	url    string
	server *http.Server
	// faults counts the errors and the dropped connections.
	faults atomic.Int64
}

// newFront serves handler where the runners on a kind of backend can reach it.
func newFront(t testing.TB, kind string, handler http.Handler) *front {
	var listener net.Listener
	if kind == onProcess {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
	} else {
		listener = testbed.Listen(t)
	}
	f := &front{url: "http://" + listener.Addr().String()}
	f.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, dropped := &statusWriter{ResponseWriter: w}, true
		defer func() {
			if answer.status == faultStatus || dropped && answer.status == 0 {
				f.faults.Add(1)
			}
		}()
		handler.ServeHTTP(answer, r)
		dropped = false
	})}
	go f.server.Serve(listener) //nolint:errcheck // It always ends in an error.
	t.Cleanup(func() { _ = f.server.Close() })
	return f
}

// spoil makes 5% of the calls fail or hang, until the test ends.
func spoil(t testing.TB, inject func(fakeserver.Fault) (remove func())) {
	for _, effect := range []fakeserver.Effect{fakeserver.ErrorBefore, fakeserver.ErrorAfter, fakeserver.DropBefore, fakeserver.DropAfter} {
		inject(fakeserver.Fault{Effect: effect, Status: faultStatus, Probability: faultChance})
	}
	var hangs sync.WaitGroup
	t.Cleanup(hangs.Wait)
	hangs.Go(func() {
		for t.Context().Err() == nil {
			release := inject(fakeserver.Fault{Effect: fakeserver.Hang, Probability: faultChance})
			select {
			case <-time.After(longestHang):
			case <-t.Context().Done():
			}
			release()
		}
	})
}

func (f *front) String() string { return fmt.Sprint(f.faults.Load(), " calls failed or hung") }

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets a proxy flush a stream.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
