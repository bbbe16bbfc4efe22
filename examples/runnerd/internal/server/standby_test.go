package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

// neverElected is closed once its Manager stands by.
type neverElected chan struct{}

func (n neverElected) Lead(ctx context.Context, _ string, _ func(context.Context)) error {
	close(n)
	<-ctx.Done()
	return nil
}

type deadlineRecorder struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (d *deadlineRecorder) SetWriteDeadline(deadline time.Time) error {
	d.deadline = deadline
	return nil
}

func TestAStandbyIsAsPatientWithAJobsStreamAsTheLeader(t *testing.T) {
	leader := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "output") }))
	defer leader.Close()
	store, elector := state.InMemory(), make(neverElected)
	require.NoError(t, store.Update(t.Context(), func(s *state.State) { s.Leader = leader.Listener.Addr().String() }))
	manager, err := runner.NewManager(runner.Config{Name: "test", Elector: elector})
	require.NoError(t, err)
	go func() { _ = manager.Run(t.Context()) }()
	<-elector
	s := &standby{manager: manager, store: store, logger: slog.New(slog.DiscardHandler)}

	for route, isJob := range map[string]bool{"POST /api/pools/{pool}/commands": true, "POST /api/pools/{pool}/leases": true, "/webhooks/": false} {
		held, w := false, &deadlineRecorder{ResponseRecorder: httptest.NewRecorder()}
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), holdKey{}, func() { held = true }), http.MethodPost, "/", nil)
		r.Pattern = route
		require.True(t, s.forward(w, r, func(s state.State) string { return s.Leader }, false))
		assert.Equal(t, "output", w.Body.String())
		assert.Equal(t, isJob, held, route)
		assert.Equal(t, isJob, time.Until(w.deadline) > writeTimeout, route)
	}
}
