package github_test

import (
	"testing"
	"time"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConforms(t *testing.T) {
	scaleSet, poller := apis[0], apis[1]
	app := githubtest.Config{App: &githubtest.App{Key: &appKey().PublicKey}}
	for name, setup := range map[string]struct {
		api      api
		server   githubtest.Config
		client   github.Config
		webhooks bool
	}{
		"ScaleSet":                   {api: scaleSet},
		"ScaleSetOfAppInRepository":  {api: scaleSet, server: app, client: github.Config{URL: "github.com/acme/app", App: &github.App{ID: "1", Signer: appKey()}}},
		"ScaleSetOfEnterpriseServer": {api: scaleSet, server: githubtest.Config{OfferJobs: true}, client: github.Config{URL: "https://git.example.test/enterprises/acme-corp"}},
		"Polling":                    {api: poller},
		"PollingOfApp":               {api: poller, server: app, client: github.Config{PollInterval: 5 * time.Second, App: &github.App{ID: "1", Signer: appKey()}}},
		"Webhooks":                   {api: poller, client: github.Config{URL: "https://acme.ghe.com/acme/app"}, webhooks: true},
	} {
		t.Run(name, func(t *testing.T) {
			runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
				setup := setup
				setup.server.LostRunnerTimeout = 30 * time.Second
				w := newWorld(t, setup.server)
				client := w.client(setup.client)
				if setup.webhooks {
					w.hook(client, githubtest.Webhook{Loss: 0.2, Repeat: 0.3, MaxDelay: 2 * time.Second})
				}
				return runnertest.Service{
					Provider: setup.api.provider(w, client),
					Next:     setup.api.provider(w, w.client(setup.client)),
					Backend:  w.backend(nil),
					Queue: func() func() {
						id := w.queue(1, "linux")[0]
						return func() { w.server.Finish(id) }
					},
					Left: func() (names []string) {
						for _, r := range w.server.Record().Runners {
							names = append(names, r.Name)
						}
						return names
					},
				}
			}})
		})
	}
}
