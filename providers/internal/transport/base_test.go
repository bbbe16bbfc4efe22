package transport

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func TestProxyIsChosenForAllButTheListedHosts(t *testing.T) {
	base := newBase(runner.Network{
		Proxy: registration.NewSecret("http://kim:hunter2@proxy.example.test:3128"), NoProxy: []string{".inside.test", "192.0.2.0/24"},
	})
	for address, proxied := range map[string]bool{
		"https://api.example.test": true, "http://api.example.test": true,
		"https://git.inside.test": false, "https://192.0.2.7": false, "http://127.0.0.1": false,
	} {
		proxy, err := base.Proxy(httptest.NewRequest(http.MethodGet, address, nil))
		require.NoError(t, err)
		assert.Equal(t, proxied, proxy != nil && proxy.Host == "proxy.example.test:3128", address)
	}
}
