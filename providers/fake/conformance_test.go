package fake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConforms(t *testing.T) {
	for name, config := range map[string]fake.Config{
		"DeregisterFirst":     {},
		"DeregisterFirstSlow": {ConnectDelay: 10 * time.Second, OfflineDelay: time.Minute},
		"StopFirst":           {Style: fake.StopFirst},
		"StopFirstShared":     {Style: fake.StopFirst, SharedCredential: true, OfflineDelay: time.Minute},
		"BoundOnly":           {BoundOnly: true},
		"BoundOnlyStopFirst":  {BoundOnly: true, Style: fake.StopFirst, ConnectDelay: time.Second},
		"Bare":                {HideBusy: true, NoWatcher: true, NoJudge: true},
	} {
		t.Run(name, func(t *testing.T) {
			runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, owner runner.Owner) runnertest.Service {
				provider := fake.New(config)
				return runnertest.Service{
					Provider: provider,
					Backend:  runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}}),
					Queue: func() func() {
						id := provider.Queue(owner.Pool, fake.Job{Hold: true})[0]
						return func() {
							provider.Finish(id)
							assert.Equal(t, runner.ResultSucceeded, provider.Job(id).Result)
						}
					},
					Left: func() (left []string) {
						for _, ref := range provider.Left() {
							left = append(left, ref.Name)
						}
						return left
					},
				}
			}})
		})
	}
}
