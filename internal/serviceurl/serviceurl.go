// Package serviceurl reads and compares the URLs of services.
package serviceurl

import (
	"cmp"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
)

// Parse reads a service's address as people paste it. Surrounding space, the
// query, the fragment and trailing slashes are dropped, the host is put in lower
// case, and a missing scheme means https. An error is the problem of a config
// field, and does not quote text, which may hold a password.
func Parse(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, errors.New("is required")
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || strings.ContainsFunc(u.Host, func(r rune) bool { return r > '~' || r == '%' }):
		return nil, errors.New("is not a URL: write it like https://host/path")
	case u.Scheme != "https" && u.Scheme != "http":
		return nil, errors.New("must begin with https:// or http://")
	case u.User != nil:
		return nil, errors.New("holds a user name or a password: remove it, and give the credential in its own field")
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}

// SameOrigin reports whether a and b have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "http" {
			return cmp.Or(u.Port(), "80")
		}
		return cmp.Or(u.Port(), "443")
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// Insecure reports whether u is plain HTTP to a host other than loopback.
func Insecure(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	loopback := u.Hostname() == "localhost" || err == nil && address.IsLoopback()
	return u.Scheme == "http" && !loopback
}

// WarnIfInsecure logs a warning if u is [Insecure]. A nil logger is silent.
func WarnIfInsecure(logger *slog.Logger, u *url.URL) {
	if logger != nil && Insecure(u) {
		logger.Warn("credentials will cross the network unencrypted: use https", "url", u.Redacted())
	}
}
