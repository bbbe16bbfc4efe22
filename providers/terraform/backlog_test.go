package terraform_test

import (
	"testing"
	"time"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

// Each removal begins with lists. If a retry had to read them again, a backlog
// whose lists take most of a call's deadline would never shrink.
func TestABacklogOfTokensIsClearedAlthoughItsListTakesMostOfTheDeadline(t *testing.T) {
	inWorld(t, terraformtest.Config{Latency: 8 * time.Second}, func(w *world) {
		crashed := w.provider(terraform.AgentPoolConfig{})
		for range 600 {
			w.register(crashed)
		}
		w.manage(runner.Pool{})
		w.await("the tokens to be deleted", 30*time.Minute, func() bool { return w.server.Record().Tokens == 0 })
	})
}
