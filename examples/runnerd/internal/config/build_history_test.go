package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABackendsPriceReplacesItsPools(t *testing.T) {
	file, err := Load("testdata/v1-history.yaml")
	require.NoError(t, err)
	assert.Equal(t, []float64{0.08, 0.24, 0}, []float64{file.HourlyPrice("linux", "spot"), file.HourlyPrice("linux", "host"), file.HourlyPrice("mac", "")})
}

func TestMistakesOfTheHistoryAreNamed(t *testing.T) {
	_, err := Parse("runnerd.yaml", []byte(`{name: acme, history: {postgres: {}},
  pools: [{name: tools, max: 1, hourlyPrice: -1, provider: {direct: {}}, backend: {process: {}}}]}`))
	assert.ErrorContains(t, err, "history.postgres.urlEnv")
	assert.ErrorContains(t, err, "hourlyPrice")
}
