package github_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// BenchmarkWebhook checks, parses and routes one delivery of a new job.
func BenchmarkWebhook(b *testing.B) {
	var handler http.Handler
	for id := 0; b.Loop(); id++ {
		if id%10_000 == 0 {
			client, err := github.NewClient(github.Config{URL: "github.com/acme", Token: registration.FromValue("unused")})
			require.NoError(b, err)
			p, err := client.NewPoller(github.PollerConfig{Labels: linux})
			require.NoError(b, err)
			p.Describe().Observer.PoolChanged(owner, runner.ModeActive)
			handler = client.WebhookHandler(registration.FromValue(hookSecret))
		}
		require.Equal(b, http.StatusNoContent, deliver(handler, signed(event(id+1, "queued", ""))))
	}
}
