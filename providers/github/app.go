package github

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v4"
	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
)

// App is a GitHub App. Give exactly one of Key, KeySource and Signer.
type App struct {
	// ID is the App's client ID or its App ID. It is required.
	ID string
	// InstallationID is optional: zero finds the installation on [Config.URL].
	InstallationID int64
	// Key is the private key as PEM, in PKCS #1 or #8. Its line breaks may be
	// escaped or lost, and the whole may be in base64. [NewClient] parses it.
	Key registration.Secret
	// KeySource yields such a key whenever one is needed, so that it can be swapped with no restart.
	KeySource registration.Source
	// Signer holds an RSA key that cannot be read, as in a key management service.
	Signer crypto.Signer
}

const (
	// GitHub refuses a JWT issued in its future, or that ends over ten minutes ahead.
	jwtBackdating = time.Minute
	jwtLife       = 9 * time.Minute

	appHint = "Check the App's ID and key, and that it is installed on the repository or organization of the URL."
)

// appSigner is a source of the JWTs with which an App proves who it is.
type appSigner struct {
	id     string
	signer crypto.Signer
	keys   registration.Source
}

func newAppSigner(app App) (*appSigner, error) {
	var mistakes fields.List
	a := &appSigner{id: strings.TrimSpace(app.ID), signer: app.Signer, keys: app.KeySource}
	if notName(a.id) {
		mistakes.Addf("ID", "must be the client ID or the App ID on the App's settings page")
	}
	if app.InstallationID < 0 {
		mistakes.Addf("InstallationID", "is negative: leave it zero to have it found")
	}
	switch hasKey, hasSource, hasSigner := !app.Key.IsZero(), app.KeySource != nil, app.Signer != nil; {
	case !hasKey && !hasSource && !hasSigner:
		mistakes.Addf("Key", "is required, unless KeySource or Signer is set")
	case hasKey && hasSource, hasKey && hasSigner, hasSource && hasSigner:
		mistakes.Addf("Key", "Key, KeySource and Signer exclude one another: give one of them")
	case hasKey:
		key, err := parseKey(app.Key.Reveal())
		if err != nil {
			mistakes.Addf("Key", "%v", err)
		}
		a.signer = key
	case hasSigner:
		if _, ok := app.Signer.Public().(*rsa.PublicKey); !ok {
			mistakes.Addf("Signer", "must hold an RSA key: GitHub takes no other kind")
		}
	}
	return a, mistakes.Err()
}

// Load signs a JWT.
func (a *appSigner) Load(ctx context.Context) (registration.Credential, error) {
	signer := a.signer
	if a.keys != nil {
		key, err := a.keys.Load(ctx)
		if err != nil {
			return registration.Credential{}, fmt.Errorf("load the App's key: %w", err)
		}
		if signer, err = parseKey(key.Secret.Reveal()); err != nil {
			return registration.Credential{}, fmt.Errorf("the App's key %w", err)
		}
	}
	issued := time.Now().Add(-jwtBackdating)
	expires := issued.Add(jwtLife)
	claims := jwt.RegisteredClaims{Issuer: a.id, IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(expires)}
	token, err := jwt.NewWithClaims(signerRS256{jwt.SigningMethodRS256}, claims).SignedString(signer)
	if err != nil {
		return registration.Credential{}, fmt.Errorf("sign with the App's key: %w", err)
	}
	return registration.Credential{Secret: registration.NewSecret(token), ExpiresAt: expires}, nil
}

// signerRS256 signs with any [crypto.Signer]. The library's own method needs the private key itself.
type signerRS256 struct{ *jwt.SigningMethodRSA }

func (signerRS256) Sign(text string, key any) (string, error) {
	digest := sha256.Sum256([]byte(text))
	signature, err := key.(crypto.Signer).Sign(rand.Reader, digest[:], crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(signature), err
}

// jwtExpiry returns the exp claim of token, unverified, or zero if it has none.
func jwtExpiry(token string) time.Time {
	var claims jwt.RegisteredClaims
	// An error may be about the algorithm alone, which does not matter here.
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims)
	if claims.ExpiresAt == nil {
		return time.Time{}
	}
	return claims.ExpiresAt.Time
}

// installation is a source of an App's installation tokens.
type installation struct {
	rest  *restAPI
	scope scope
	fixed bool
	id    atomic.Int64
}

func newInstallation(c *Client, signer *appSigner, id int64) *installation {
	i := &installation{
		rest:  c.newREST(c.transport.Bearer(c.scope.api, registration.NewCache(signer)), appHint),
		scope: c.scope,
		fixed: id != 0,
	}
	i.id.Store(id)
	return i
}

// Load makes an installation token.
func (i *installation) Load(ctx context.Context) (registration.Credential, error) {
	remembered := !i.fixed && i.id.Load() != 0
	credential, err := i.exchange(ctx)
	if statusOf(err) == http.StatusNotFound && remembered {
		// An App that was installed again has a new installation.
		i.id.Store(0)
		credential, err = i.exchange(ctx)
	}
	return credential, detached(err)
}

func (i *installation) exchange(ctx context.Context) (registration.Credential, error) {
	call := transport.Call{Budget: budgetApp, Signed: true}
	if i.id.Load() == 0 {
		var found gogithub.Installation
		call.Operation = "find_installation"
		if _, err := i.rest.do(ctx, call, http.MethodGet, i.scope.path("installation"), nil, &found); err != nil {
			return registration.Credential{}, err
		}
		i.id.Store(found.GetID())
	}
	var token gogithub.InstallationToken
	call.Operation = "create_installation_token"
	resp, err := i.rest.do(ctx, call, http.MethodPost, fmt.Sprintf("app/installations/%d/access_tokens", i.id.Load()), nil, &token)
	if err != nil {
		return registration.Credential{}, err
	}
	if token.GetToken() == "" {
		return registration.Credential{}, unusable(resp.Response, "it holds no token")
	}
	return registration.Credential{
		Secret:    registration.NewSecret(token.GetToken()),
		ExpiresAt: localExpiry(resp.Response, token.GetExpiresAt().Time),
	}, nil
}

// localExpiry converts a token's expiry to this host's clock. One that is absent
// or past becomes ten minutes from now: a 401 renews the token sooner if need be.
func localExpiry(resp *http.Response, expiry time.Time) time.Time {
	if local := transport.LocalTime(resp, expiry); local.After(time.Now()) {
		return local
	}
	return time.Now().Add(10 * time.Minute)
}
