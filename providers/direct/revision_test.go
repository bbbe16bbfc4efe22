package direct_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	d, err := direct.NewDispatcher(direct.Config{})
	require.NoError(t, err)
	revision := func(config direct.LeaseConfig) string {
		made, err := d.Leases(config)
		require.NoError(t, err)
		return made.Describe().Revision
	}
	assert.Empty(t, d.Commands("linux").Describe().Revision)
	assert.Equal(t, "rsa=false limit=2h0m0s", revision(direct.LeaseConfig{}))
	assert.Equal(t, "rsa=true limit=3h0m0s", revision(direct.LeaseConfig{
		Labels: []string{"linux"}, RSA: true, Deliver: direct.AsVariables, TimeLimit: 3 * time.Hour, StopGrace: time.Minute,
	}))
}
