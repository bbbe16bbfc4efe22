package process_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	revision := func(config process.Config) string {
		made, err := process.New(config)
		require.NoError(t, err)
		return made.Describe().Revision
	}
	assert.Equal(t, "6e340b9cffb37a98", revision(process.Config{Dir: t.TempDir()}))
	assert.Equal(t, "61dbbae0dbe9ad1d", revision(process.Config{
		Dir: t.TempDir(), Install: "/opt/runner", User: "nobody", MaxLogBytes: 1 << 20, MinFreeBytes: 1 << 20,
	}))
}
