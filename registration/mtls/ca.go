// Package mtls issues the certificates with which a program and the server
// runners that it leases know each other.
//
// A [CA] is held in memory ([NewCA]), saved in a file ([OpenCA]) or supplied
// ([ParseCA]). For each runner it issues short-lived [Credentials]: a certificate
// that can only serve, under that runner's name alone, and a separate one that
// can only call. So a runner can neither call another nor pass for one. The
// CA's key is never part of them.
//
// A runner written in Go loads its side with [ServerConfigFromEnv].
package mtls

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
)

// MaxValidity is the longest life of a runner's certificate, and so the time for
// which a CA still trusts a key that it has rotated out.
const MaxValidity = 7 * 24 * time.Hour

const (
	// rootLifetime is the life of a key that the CA makes for itself.
	rootLifetime = 90 * 24 * time.Hour
	// backdate lets a runner whose clock is behind accept a new certificate.
	backdate = time.Hour
)

// CA is a certificate authority for runners. It is safe for concurrent use.
type CA struct {
	path     string // Empty unless the CA is saved.
	supplied bool

	mu    sync.Mutex
	roots []root // The first one issues; the others are still trusted.
}

// root is one generation of a CA's key.
type root struct {
	certificate *x509.Certificate
	key         crypto.Signer
	retiredAt   time.Time
}

// NewCA returns a CA that lives in memory, and renews its own key before it
// expires. It is enough unless another process must call the runners.
func NewCA() (*CA, error) {
	first, err := newRoot()
	if err != nil {
		return nil, err
	}
	return &CA{roots: []root{first}}, nil
}

// ParseCA returns a CA that issues from a certificate and a key in PEM, which may
// be an intermediate's. Runners trust every client certificate that it signs, so
// use it for nothing else. Renew it with [CA.RotateTo].
func ParseCA(certificate string, key registration.Secret) (*CA, error) {
	first, err := parseCurrentRoot(certificate, key)
	if err != nil {
		return nil, err
	}
	return &CA{supplied: true, roots: []root{first}}, nil
}

// ID identifies the key that issues now. It changes with each rotation, and is no secret.
func (ca *CA) ID() string {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.roots[0].id()
}

// Rotate makes a new key, which issues from now on. Credentials that were issued
// before keep working until they expire. A supplied CA needs [CA.RotateTo].
func (ca *CA) Rotate() error {
	if ca.supplied {
		return fmt.Errorf("%w: a supplied CA cannot make its own key: give RotateTo the next one", fields.ErrInvalid)
	}
	next, err := newRoot()
	if err != nil {
		return err
	}
	return ca.rotate(next)
}

// RotateTo is like [CA.Rotate], with a certificate and a key as for [ParseCA].
func (ca *CA) RotateTo(certificate string, key registration.Secret) error {
	next, err := parseCurrentRoot(certificate, key)
	if err != nil {
		return err
	}
	return ca.rotate(next)
}

func (ca *CA) rotate(next root) error {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if err := ca.reload(); err != nil {
		return err
	}
	return ca.promote(next)
}

// promote makes next the issuing root, once that is saved.
func (ca *CA) promote(next root) error {
	now := time.Now()
	roots := []root{next}
	for _, old := range ca.roots {
		if old.retiredAt.IsZero() {
			old.retiredAt = now
		}
		if old.trusted(now) && old.id() != next.id() {
			roots = append(roots, old)
		}
	}
	if ca.path != "" {
		if err := replaceFile(ca.path, roots); err != nil {
			return err
		}
	}
	ca.roots = roots
	return nil
}

// issuer returns a root that is valid until the given time.
func (ca *CA) issuer(until time.Time) (root, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if err := ca.reload(); err != nil {
		return root{}, err
	}
	current := ca.roots[0]
	if until.Before(current.certificate.NotAfter) {
		return current, nil
	}
	if ca.supplied {
		return root{}, fmt.Errorf("%w: the CA expires at %s, before the runner's certificate would: give RotateTo a newer one",
			fields.ErrInvalid, current.certificate.NotAfter.Format(time.RFC3339))
	}
	next, err := newRoot()
	if err != nil {
		return root{}, err
	}
	return next, ca.promote(next)
}

// trustedRoots returns the roots under which a runner may still be serving.
func (ca *CA) trustedRoots() ([]root, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if err := ca.reload(); err != nil {
		return nil, err
	}
	now := time.Now()
	return slices.DeleteFunc(slices.Clone(ca.roots), func(r root) bool { return !r.trusted(now) }), nil
}

func (r root) trusted(now time.Time) bool {
	return now.Before(r.certificate.NotAfter) && (r.retiredAt.IsZero() || now.Before(r.retiredAt.Add(MaxValidity)))
}

func (r root) id() string {
	sum := sha256.Sum256(r.certificate.Raw)
	return hex.EncodeToString(sum[:8])
}

func newRoot() (root, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return root{}, fmt.Errorf("make the CA's key: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		// A client picks its certificate by the issuer's name, so each root has its own.
		Subject:               pkix.Name{CommonName: "runnerkit CA " + rand.Text()},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(rootLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	certificate, err := root{certificate: template, key: key}.sign(template, key.Public())
	return root{certificate: certificate, key: key}, err
}

func (r root) sign(template *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, r.certificate, key, r.key)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}

func parseRoot(certificate, key string) (root, error) {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return root{}, fmt.Errorf("give a certificate and its unencrypted key, in PEM: %w", err)
	}
	leaf, err := x509.ParseCertificate(pair.Certificate[0])
	if err != nil {
		return root{}, err
	}
	signer, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || !leaf.IsCA || (leaf.KeyUsage != 0 && leaf.KeyUsage&x509.KeyUsageCertSign == 0) {
		return root{}, errors.New("the certificate may not sign others: give one with CA:TRUE and keyCertSign")
	}
	return root{certificate: leaf, key: signer}, nil
}

func parseCurrentRoot(certificate string, key registration.Secret) (root, error) {
	r, err := parseRoot(certificate, key.Reveal())
	if err != nil {
		return root{}, fmt.Errorf("%w CA: %w", fields.ErrInvalid, err)
	}
	if now, c := time.Now(), r.certificate; now.Before(c.NotBefore) || now.After(c.NotAfter) {
		return root{}, fmt.Errorf("%w CA: its certificate is valid only from %s to %s: give a current one",
			fields.ErrInvalid, c.NotBefore.Format(time.RFC3339), c.NotAfter.Format(time.RFC3339))
	}
	return r, nil
}
