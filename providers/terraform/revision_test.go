package terraform_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/registration"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	client, err := terraform.NewClient(terraform.Config{URL: "https://terraform.example", Organization: "acme", Token: registration.FromValue("token")})
	require.NoError(t, err)
	revision := func(config terraform.AgentPoolConfig) string {
		made, err := client.NewAgentPool(config)
		require.NoError(t, err)
		return made.Describe().Revision
	}
	assert.Equal(t, "shared=false", revision(terraform.AgentPoolConfig{Name: "infra"}))
	assert.Equal(t, "shared=true", revision(terraform.AgentPoolConfig{Name: "infra", Create: true, SharedToken: true, RotateAfter: 24 * time.Hour}))
}
