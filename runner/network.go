package runner

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
)

// Network is a private CA and a proxy. Set in a provider's config, it serves
// both the provider's client and its runners, with their sidecars.
type Network struct {
	// CACerts holds PEM certificates that are trusted beside the system's.
	CACerts string
	// Proxy is the URL of a proxy for HTTP and HTTPS. It may hold credentials.
	Proxy registration.Secret
	// NoProxy lists the hosts, domains and CIDR ranges that are reached directly.
	NoProxy []string
	// CAEnv names variables that get the path of the CA bundle, beside the common ones.
	CAEnv []string `json:",omitempty"`
}

// Validate reports every mistake in n, by field.
func (n Network) Validate() error {
	var mistakes fields.List
	if n.CACerts != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(n.CACerts)) {
		mistakes.Addf("CACerts", "holds no certificate: give PEM text with BEGIN CERTIFICATE, not a file name")
	}
	if strings.Contains(n.CACerts, "PRIVATE KEY") {
		mistakes.Addf("CACerts", "holds a private key, which every runner would get: give only certificates")
	}
	if !n.Proxy.IsZero() {
		proxy, err := url.Parse(n.Proxy.Reveal())
		if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
			mistakes.Addf("Proxy", "is not a proxy's URL: write it like http://user:password@proxy.example:3128")
		}
	}
	return mistakes.Err()
}

func (n Network) merge(over Network) Network {
	n.CACerts = cmp.Or(over.CACerts, n.CACerts)
	if !over.Proxy.IsZero() {
		n.Proxy = over.Proxy
	}
	n.NoProxy = slices.Concat(n.NoProxy, over.NoProxy)
	n.CAEnv = slices.Concat(n.CAEnv, over.CAEnv)
	return n
}

// withNetwork returns t with its Network turned into a file and variables. A
// variable that t sets itself is left alone.
func (t Template) withNetwork(systemRoots func() string) Template {
	network := t.Network
	t.Network = Network{}
	if network.CACerts != "" {
		// These variables replace a program's roots, so the file repeats the system's.
		variables := slices.DeleteFunc(
			[]string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"},
			func(name string) bool { return t.Env[name] != "" })
		for _, name := range network.CAEnv {
			if t.Env[name] == "" && !slices.ContainsFunc(t.Files, func(f File) bool { return slices.Contains(f.PathEnv, name) }) {
				variables = append(variables, name)
			}
		}
		t.Files = append(slices.Clip(t.Files), File{
			Path: "ca-bundle.pem", Content: network.CACerts + "\n" + systemRoots(), PathEnv: variables, Shared: true,
		})
	}
	if network.Proxy.IsZero() {
		return t
	}
	direct := strings.Join(append([]string{"localhost", "127.0.0.1"}, network.NoProxy...), ",")
	proxy := Template{Env: map[string]string{"no_proxy": direct, "NO_PROXY": direct}, Secrets: map[string]registration.Secret{}}
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		proxy.Secrets[name] = network.Proxy
	}
	t = proxy.Merge(t)
	for _, containers := range [][]Container{t.Setup, t.Sidecars} {
		for i, c := range containers {
			merged := proxy.Merge(Template{Env: c.Env, Secrets: c.Secrets})
			containers[i].Env, containers[i].Secrets = merged.Env, merged.Secrets
		}
	}
	return t
}

// readSystemRoots returns this host's CA bundle, or nothing if it has none as a file.
func readSystemRoots() string {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if roots, err := os.ReadFile(path); err == nil {
			return string(roots)
		}
	}
	return ""
}
