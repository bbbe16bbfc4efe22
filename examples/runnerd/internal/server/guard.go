package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
)

// access is what a route lets its caller do.
type access int

const (
	toRead access = iota
	toChange
)

// guard decides who may use a route.
type guard struct {
	setup   func() *config.Setup
	standby *standby
}

// require lets through the requests that have the access: to next or, on a standby, to the leader.
func (g guard) require(need access, next http.HandlerFunc) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, why := g.admit(need, r)
		// A browser sends a password that it remembers along with another site's request.
		if crossOrigin.Check(r) != nil {
			code, why = http.StatusForbidden, "a request from another site cannot change anything"
		}
		saysStandby := r.URL.Path == "/" || r.URL.Path == "/api/status"
		if code == http.StatusOK && g.standby.forward(w, r, func(s state.State) string { return s.Leader }, saysStandby) {
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// A browser would hold the dashboard's request for its own prompt, and the page could not say why.
		if code == http.StatusUnauthorized && r.Header.Get("X-Requested-With") == "" {
			w.Header().Set("WWW-Authenticate", `Basic realm="runnerd: the password is the token", charset="UTF-8"`)
		}
		if code != http.StatusOK {
			respond(w, code, api.Refusal{Error: why})
			return
		}
		next(w, r)
	})
}

func (g guard) admit(need access, r *http.Request) (code int, why string) {
	setup := g.setup()
	switch {
	case need == toRead && setup.File.Auth.PublicStatus:
	case setup.Token != nil:
		want, err := setup.Token.Get(r.Context())
		if err != nil {
			return http.StatusServiceUnavailable, "the daemon cannot read its own token: check auth in its config"
		}
		if !sameToken(presentedToken(r), want.Secret.Reveal()) {
			return http.StatusUnauthorized, "the token is missing or wrong: give it in RUNNERD_TOKEN or --token-file, or in a browser as the password"
		}
	case !IsLoopback(setup.File.Address()):
		return http.StatusForbidden, "off loopback, a change needs a token: set auth.tokenEnv or auth.tokenFile"
	case !IsLoopback(r.Host):
		// Any site can point a name of its own at 127.0.0.1, and so read it from a browser.
		return http.StatusForbidden, "with no token, the daemon answers only as localhost: use that name, or set auth in its config"
	}
	return http.StatusOK, ""
}

func presentedToken(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// sameToken takes a time that tells nothing of want, not even its length.
func sameToken(got, want string) bool {
	a, b := sha256.Sum256([]byte(got)), sha256.Sum256([]byte(want))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && want != ""
}

// IsLoopback takes a host with or without a port.
func IsLoopback(host string) bool { return config.IsLoopback((&url.URL{Host: host}).Hostname()) }
