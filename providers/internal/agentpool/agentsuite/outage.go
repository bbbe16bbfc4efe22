package agentsuite

import (
	"fmt"
	"net/http"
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

// Each removal begins with lists. If a retry had to read them again, a backlog
// whose lists take most of a call's deadline would never shrink.
func (s suite) TestABacklogOfTokensIsClearedAlthoughItsListTakesMostOfTheDeadline(t *testing.T) {
	s.inWorld(t, ServerConfig{Latency: 8 * time.Second}, func(w *World) {
		crashed := w.Provider(PoolConfig{})
		for range 600 {
			w.Register(crashed)
		}
		w.Manage(runner.Pool{})
		w.Await("the tokens to be deleted", 30*time.Minute, func() bool { return w.Server.Record().Tokens == 0 })
	})
}
