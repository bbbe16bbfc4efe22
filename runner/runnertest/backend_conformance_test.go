package runnertest

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/runner"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFakeBackendConforms(t *testing.T) {
	for name, config := range map[string]BackendConfig{
		"Plain":    {},
		"LikePods": {LikePods: true, StartDelay: time.Second},
		"Bare":     {NoWatcher: true, NoLogs: true},
	} {
		config.Programs = []Program{SuiteProgram()}
		config.Boot = func(spec runner.Spec) Boot { return Boot{Delay: time.Duration(len(spec.Setup)) * time.Minute} }
		t.Run(name, func(t *testing.T) {
			TestBackend(t, BackendSuite{
				New: func(*testing.T) (first, second runner.Backend) {
					backend := NewBackend(config)
					return backend, backend
				},
				Slow:     &runner.Template{Setup: []runner.Container{{Name: "slow"}}},
				Synctest: true,
			})
		})
	}
}
