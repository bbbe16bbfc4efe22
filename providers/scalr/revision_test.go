package scalr_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/registration"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	client, err := scalr.NewClient(scalr.Config{URL: "https://acme.scalr.example", Token: registration.FromValue("token")})
	require.NoError(t, err)
	revision := func(config scalr.AgentPoolConfig) string {
		made, err := client.NewAgentPool(config)
		require.NoError(t, err)
		return made.Describe().Revision
	}
	assert.Equal(t, "shared=false", revision(scalr.AgentPoolConfig{Name: "infra"}))
	assert.Equal(t, "shared=true", revision(scalr.AgentPoolConfig{Name: "infra", Create: true, SharedToken: true, RotateAfter: 24 * time.Hour}))
}
