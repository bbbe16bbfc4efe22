package runnertest_test

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func startServer(t *testing.T, name string, backend *runnertest.Backend) (address string) {
	instance, err := backend.Start(t.Context(), runner.Spec{Ref: runner.Ref{Name: name}, Template: runner.Template{Port: 80}})
	require.NoError(t, err)
	return instance.Address
}

func TestAConnectionReachesItsOwnRunnerAndDiesWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		greet := runnertest.Func(func(ctx context.Context, p *runnertest.Process) int {
			conn, err := p.Listener.Accept()
			if err != nil {
				return 1
			}
			_ = p.Listener.Close() // The connection outlives its listener.
			time.Sleep(time.Second)
			_, _ = io.WriteString(conn, p.Spec.Name)
			<-ctx.Done()
			return 0
		})
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{greet}})
		defer backend.Close()
		startServer(t, "first", backend)
		address := startServer(t, "second", backend)

		conn, err := backend.DialContext(t.Context(), "tcp", address)
		require.NoError(t, err)
		_, err = backend.DialContext(t.Context(), "tcp", address)
		require.ErrorContains(t, err, "refused", "the listener is closed")

		time.AfterFunc(time.Minute, func() { backend.Evict("second") })
		said, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Equal(t, "second", string(said))
		_, err = backend.DialContext(t.Context(), "tcp", address)
		require.ErrorAs(t, err, new(*net.OpError))
	})
}

func TestADialWaitsForAcceptAndNeedsAFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain := runnertest.NewBackend(runnertest.BackendConfig{})
		_, err := plain.DialContext(t.Context(), "tcp", startServer(t, "plain", plain))
		require.ErrorContains(t, err, "refused")

		deaf := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{
			runnertest.Func(func(ctx context.Context, _ *runnertest.Process) int {
				<-ctx.Done()
				return 0
			}),
		}})
		defer deaf.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = deaf.DialContext(ctx, "tcp", startServer(t, "deaf", deaf))
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
