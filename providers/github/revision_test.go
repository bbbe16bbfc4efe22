package github_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	client, err := github.NewClient(github.Config{URL: "https://github.example/acme", Token: registration.FromValue("token")})
	require.NoError(t, err)
	revision := func(provider runner.Provider, err error) string {
		require.NoError(t, err)
		return provider.Describe().Revision
	}
	assert.Equal(t, "37872078baa55bf9", client.ScaleSet("linux").Describe().Revision)
	assert.Equal(t, "65ca927aaa00352a", revision(client.NewScaleSet(github.ScaleSetConfig{Name: "Linux", Group: "Builds", Labels: []string{"gpu"}})))
	assert.Equal(t, "7302f852745ae62e", revision(client.NewPoller(github.PollerConfig{Labels: []string{"linux"}, Repositories: []string{"acme/app"}})))
	assert.Equal(t, "6c7bc6f04b21a5b6", revision(client.NewPoller(github.PollerConfig{
		Labels: []string{"Linux", "gpu"}, Group: "Builds", Repositories: []string{"acme/app", "acme/site"},
	})))
}
