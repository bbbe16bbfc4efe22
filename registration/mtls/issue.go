package mtls

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
)

// Request asks for the credentials of one runner.
type Request struct {
	// Name is the runner's name, a DNS label. It is the only name in the
	// certificate, so callers dial an address and set the TLS server name.
	Name string
	// Validity must outlast the job, since runners do not reload. Zero means three
	// hours, and the most is [MaxValidity].
	Validity time.Duration
	// RSA asks for a 2048-bit RSA key in PKCS#1, for a runner that reads no other.
	// The default is an ECDSA P-256 key in PKCS#8, which is far quicker to make.
	RSA bool
}

// Credentials are both ends of the connections to one runner.
type Credentials struct {
	// CA, Certificate and Key, in PEM, are for the runner: the issuer of the
	// clients that it should accept, and its own identity.
	CA, Certificate string
	Key             registration.Secret
	// Client is for the caller, and accepts no server but this runner.
	Client *tls.Config `json:"-"`
	// IssuerID is the [CA.ID] under which they were issued.
	IssuerID string
	// ExpiresAt is when both ends expire.
	ExpiresAt time.Time
}

const defaultValidity = 3 * time.Hour

// Issue makes the credentials of one runner, with keys of their own.
func (ca *CA) Issue(ctx context.Context, req Request) (Credentials, error) {
	if err := cmp.Or(req.validate(), ctx.Err()); err != nil {
		return Credentials{}, err
	}
	expiry := time.Now().Add(cmp.Or(req.Validity, defaultValidity)).Truncate(time.Second)
	issuer, err := ca.issuer(expiry)
	if err != nil {
		return Credentials{}, err
	}
	server, err := issuer.issue(req, x509.ExtKeyUsageServerAuth, expiry)
	if err != nil {
		return Credentials{}, err
	}
	key, err := encodeKey(server.PrivateKey)
	if err != nil {
		return Credentials{}, err
	}
	client, err := clientConfig(req.Name, []root{issuer}, expiry)
	if err != nil {
		return Credentials{}, err
	}
	return Credentials{
		CA:          encodeCertificate(issuer.certificate),
		Certificate: encodeCertificate(server.Leaf),
		Key:         registration.NewSecret(key),
		Client:      client,
		IssuerID:    issuer.id(),
		ExpiresAt:   expiry,
	}, nil
}

// ClientConfig returns a config that can call the named runner for the next three
// hours, whichever of the CA's keys issued its certificate. It serves a process
// that shares the CA with the one that holds the lease.
func (ca *CA) ClientConfig(name string) (*tls.Config, error) {
	if err := (Request{Name: name}).validate(); err != nil {
		return nil, err
	}
	roots, err := ca.trustedRoots()
	if err != nil {
		return nil, err
	}
	return clientConfig(name, roots, time.Now().Add(defaultValidity))
}

func clientConfig(name string, roots []root, expiry time.Time) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: name, RootCAs: x509.NewCertPool()}
	for _, r := range roots {
		identity, err := r.issue(Request{Name: name}, x509.ExtKeyUsageClientAuth, expiry)
		if err != nil {
			return nil, err
		}
		config.RootCAs.AddCert(r.certificate)
		config.Certificates = append(config.Certificates, identity)
	}
	return config, nil
}

func (r root) issue(req Request, usage x509.ExtKeyUsage, expiry time.Time) (tls.Certificate, error) {
	key, err := newKey(req.RSA)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make a key for %s: %w", req.Name, err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: req.Name},
		NotBefore:             time.Now().Add(-backdate),
		NotAfter:              expiry,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{usage},
		BasicConstraintsValid: true,
	}
	if usage == x509.ExtKeyUsageServerAuth {
		template.DNSNames = []string{req.Name}
	}
	leaf, err := r.sign(template, key.Public())
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

func (req Request) validate() error {
	var mistakes fields.List
	notLabel := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' }
	if name := req.Name; name == "" || len(name) > 63 || name != strings.Trim(name, "-") || strings.ContainsFunc(name, notLabel) {
		mistakes.Addf("Name", "%.70q is no DNS label: give the runner's name", name)
	}
	if req.Validity < 0 || req.Validity > MaxValidity {
		mistakes.Addf("Validity", "is %s: give at most %s, or zero for the default", req.Validity, MaxValidity)
	}
	return mistakes.Err()
}

func newKey(useRSA bool) (crypto.Signer, error) {
	if useRSA {
		return rsa.GenerateKey(rand.Reader, 2048)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

func encodeKey(key crypto.PrivateKey) (string, error) {
	if key, ok := key.(*rsa.PrivateKey); ok {
		return encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", fmt.Errorf("encode a key: %w", err)
	}
	return encodePEM("PRIVATE KEY", der), nil
}

func encodeCertificate(c *x509.Certificate) string { return encodePEM("CERTIFICATE", c.Raw) }

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
