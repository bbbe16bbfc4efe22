package server

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// lateLogs is a backend that still has a log, with this text, for a runner that it has removed.
type lateLogs struct {
	*runnertest.Backend
	text string
}

func (b lateLogs) Describe() runner.BackendInfo {
	info := b.Backend.Describe()
	info.Logs = b
	return info
}

func (b lateLogs) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	if _, exists := b.Instance(ref.Name); !exists {
		return io.NopCloser(strings.NewReader(b.text)), nil
	}
	return b.Backend.Describe().Logs.Log(ctx, ref, opts)
}

func TestAFailedRunnersLastLinesStandInForALogThatIsGoneOrEmpty(t *testing.T) {
	for name, c := range map[string]struct {
		// log is what the backend has left. Nil means that it has none.
		log         *string
		query, want string
	}{
		"gone":               {want: "first\nlast\n"},
		"gone, with a tail":  {query: "tail=1", want: "last\n"},
		"empty":              {log: new(""), want: "first\nlast\n"},
		"empty, with a tail": {log: new(""), query: "tail=1", want: "last\n"},
		"still there":        {log: new("the whole log\n"), want: "the whole log\n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				world := viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{Boot: func(runner.Spec) runnertest.Boot {
					return runnertest.Boot{Output: "first\nlast\n", Exit: &runner.Exit{Code: 3}}
				}})
				pool := world.Pool("linux", 1)
				if pool.Min = 1; c.log != nil {
					pool.Backend = lateLogs{world.Backend, *c.log}
				}
				s := &Server{manager: viewtest.NewManager(t, pool)}
				viewtest.Run(t, s.manager)
				viewtest.Pass(time.Minute)
				failures := s.manager.Status().Pool("linux").Failures
				require.NotEmpty(t, failures)
				require.Empty(t, world.Backend.Instances())

				request, answer := httptest.NewRequest(http.MethodGet, "/?"+c.query, nil), httptest.NewRecorder()
				request.SetPathValue("runner", failures[0].Runner)
				s.serveLog(answer, request)
				assert.Equal(t, http.StatusOK, answer.Code)
				assert.Equal(t, c.want, answer.Body.String())
			})
		})
	}
}
