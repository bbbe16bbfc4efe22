package agentsuite

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/runner"
)

func (s suite) TestAnOutageIsShownAndKillsNoRun(t *testing.T) {
	refuse := func(status int) func(Service) func() {
		return func(server Service) func() { return server.Inject(fakeserver.Fault{Status: status}) }
	}
	for name, spoil := range map[string]func(Service) (mend func()){
		"Down": refuse(http.StatusBadGateway), "TokenRevoked": refuse(http.StatusUnauthorized), "RightLost": refuse(http.StatusNotFound),
		"PoolHidden": Service.HidePools,
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/restart=", restart), func(t *testing.T) {
				s.inWorld(t, ServerConfig{}, func(w *World) {
					w.Config.PollInterval = 10 * time.Second
					m := w.Manage(runner.Pool{})
					long := w.Queue(1, Run{PlanOnly: true, Hold: true})[0]
					w.Queue(1, Run{PlanOnly: true, Duration: 2 * time.Minute})
					w.Await("two busy agents", time.Minute, func() bool { return m.Pool().Count(runner.StateBusy) == 2 })

					mend := spoil(w.Server)
					if restart {
						m.Stop()
						m = w.Manage(runner.Pool{})
					}
					time.Sleep(15 * time.Minute)
					assert.NotNil(w, m.Pool().Problem)
					mend()
					time.Sleep(2 * time.Minute)
					w.Server.Finish(long)
					w.AwaitRuns(10 * time.Minute)
					w.DrainsClean(m)
				})
			})
		}
	}
}

func (s suite) TestAPoolDrainsAfterItsAgentPoolIsDeleted(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{Min: 2})
		w.Await("two idle agents", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 2 })
		w.Server.DeleteAgentPool(infra)
		w.DrainsClean(m)
	})
}

func (s suite) TestAPoolRecoversOnceAgentsThatWereUnknownFinishTheirJobs(t *testing.T) {
	for _, reusable := range []bool{false, true} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			var unknown atomic.Bool
			w.Rewrite(func(_ *http.Request, _ http.Header, body string) string {
				if unknown.Load() {
					return strings.ReplaceAll(body, `"status":"busy"`, `"status":"unknown"`)
				}
				return body
			})
			m := w.Manage(runner.Pool{Reusable: reusable})
			w.Queue(3, Run{PlanOnly: true, Duration: 7 * time.Minute})
			w.Await("three busy agents", time.Minute, func() bool { return m.Pool().Count(runner.StateBusy) == 3 })
			unknown.Store(true)
			time.Sleep(5 * time.Minute)
			unknown.Store(false)
			w.AwaitRuns(5 * time.Minute)
			time.Sleep(time.Minute)
			assert.Equal(w, runner.HealthOK, m.Pool().Health, m.Pool().Reason)
			w.DrainsClean(m)
		})
	}
}
