package docker_test

import (
	"net/netip"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	revision := func(config docker.Config) string {
		made, err := docker.New(config)
		require.NoError(t, err)
		return made.Describe().Revision
	}
	assert.Equal(t, "3654fbb4a984eb3f", revision(docker.Config{}))
	assert.Equal(t, "6de2ca39eac5a440", revision(docker.Config{
		Host: "unix:///absent/docker.sock", Platform: "linux/arm64", PullPolicy: docker.PullAlways, MinFreeBytes: 1 << 20,
		PublishIP:       netip.MustParseAddr("127.0.0.2"),
		ContainerConfig: &container.Config{Hostname: "ci"},
		HostConfig:      &container.HostConfig{CapDrop: []string{"ALL"}, ShmSize: 1 << 30},
	}))
}
