package transport

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/runnerkit/runnerkit/runner"
)

// idleConnections lets a burst of 100 calls reuse the connections of the last one.
const idleConnections = 128

func newBase(network runner.Network) *http.Transport {
	base := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 15 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
		// Without pings, every call would keep using a connection that died in silence.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	if network.CACerts != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(network.CACerts))
		base.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	if !network.Proxy.IsZero() || len(network.NoProxy) > 0 {
		proxies := httpproxy.FromEnvironment()
		if !network.Proxy.IsZero() {
			proxies = &httpproxy.Config{HTTPProxy: network.Proxy.Reveal(), HTTPSProxy: network.Proxy.Reveal()}
		}
		proxies.NoProxy += "," + strings.Join(network.NoProxy, ",")
		choose := proxies.ProxyFunc()
		base.Proxy = func(req *http.Request) (*url.URL, error) { return choose(req.URL) }
	}
	return base
}
