package mtls_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/registration/mtls"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const day = 24 * time.Hour

func newCA(t *testing.T) *mtls.CA {
	t.Helper()
	ca, err := mtls.NewCA()
	require.NoError(t, err)
	return ca
}

func issue(t *testing.T, ca *mtls.CA, req mtls.Request) mtls.Credentials {
	t.Helper()
	credentials, err := ca.Issue(t.Context(), req)
	require.NoError(t, err)
	return credentials
}

func serverOf(t *testing.T, credentials mtls.Credentials) *tls.Config {
	t.Helper()
	config, err := credentials.ServerConfig()
	require.NoError(t, err)
	return config
}

// connect returns the errors of both ends of a handshake.
func connect(client, server *tls.Config) error {
	near, far := net.Pipe()
	results := make(chan error, 2)
	shake := func(conn *tls.Conn) {
		err := conn.Handshake()
		results <- err
		if err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
		_ = conn.NetConn().Close()
	}
	// A pipe has no buffer, so an end that gives up can block on its alert.
	_ = near.SetDeadline(time.Now().Add(time.Minute))
	go shake(tls.Client(near, client))
	go shake(tls.Server(far, server))
	defer near.Close()
	return errors.Join(<-results, <-results)
}

// supplied returns a self-signed certificate and its key, in PEM.
func supplied(t *testing.T, isCA bool, life time.Duration) (string, registration.Secret) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-day), NotAfter: time.Now().Add(life),
		BasicConstraintsValid: true, IsCA: isCA,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		registration.NewSecret(string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
}

func TestOneRunnerCanNeitherCallNorPassForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newCA(t)
		a, b := issue(t, ca, mtls.Request{Name: "a"}), issue(t, ca, mtls.Request{Name: "b"})
		require.NoError(t, connect(a.Client, serverOf(t, a)))
		require.ErrorContains(t, connect(a.Client, serverOf(t, b)), "valid for b, not a")

		calling := func(identity []tls.Certificate) *tls.Config {
			config := b.Client.Clone()
			config.Certificates = identity
			return config
		}
		stock := serverOf(t, b)
		stock.VerifyConnection = nil // A server that checks only the issuer.
		assert.ErrorContains(t, connect(calling(serverOf(t, a).Certificates), stock), "incompatible key usage")
		assert.ErrorContains(t, connect(calling(nil), stock), "certificate")
		assert.ErrorContains(t, connect(calling(a.Client.Certificates), serverOf(t, b)), "no certificate for runner b")
		assert.Error(t, connect(calling(issue(t, newCA(t), mtls.Request{Name: "b"}).Client.Certificates), stock))
	})
}

func TestCredentialsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		credentials := issue(t, newCA(t), mtls.Request{Name: "a", Validity: time.Hour})
		assert.WithinDuration(t, time.Now().Add(time.Hour), credentials.ExpiresAt, 0)
		time.Sleep(59 * time.Minute)
		require.NoError(t, connect(credentials.Client, serverOf(t, credentials)))
		time.Sleep(2 * time.Minute)
		assert.ErrorContains(t, connect(credentials.Client, serverOf(t, credentials)), "expired")
	})
}

func TestRotationOverlapsAndThenForgetsTheOldKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newCA(t)
		before := issue(t, ca, mtls.Request{Name: "old", Validity: mtls.MaxValidity})
		require.NoError(t, ca.Rotate())
		after := issue(t, ca, mtls.Request{Name: "new", Validity: mtls.MaxValidity})
		assert.NotEqual(t, before.IssuerID, after.IssuerID)
		assert.Equal(t, ca.ID(), after.IssuerID)

		time.Sleep(mtls.MaxValidity - time.Hour)
		for name, credentials := range map[string]mtls.Credentials{"old": before, "new": after} {
			replica, err := ca.ClientConfig(name)
			require.NoError(t, err)
			assert.NoError(t, connect(replica, serverOf(t, credentials)), name)
			assert.NoError(t, connect(credentials.Client, serverOf(t, credentials)), name)
		}

		time.Sleep(2 * time.Hour)
		replica, err := ca.ClientConfig("old")
		require.NoError(t, err)
		assert.Len(t, replica.Certificates, 1)
	})
}

func TestOwnKeyIsRenewedBeforeACertificateWouldOutliveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newCA(t)
		first := ca.ID()
		time.Sleep(89 * day)
		credentials := issue(t, ca, mtls.Request{Name: "a", Validity: 3 * day})
		assert.NotEqual(t, first, credentials.IssuerID)
		time.Sleep(2 * day)
		assert.NoError(t, connect(credentials.Client, serverOf(t, credentials)))
	})
}

func TestSuppliedCAIsRenewedOnlyByItsOwner(t *testing.T) {
	certificate, key := supplied(t, true, day)
	ca, err := mtls.ParseCA(certificate, key)
	require.NoError(t, err)
	credentials := issue(t, ca, mtls.Request{Name: "a"})
	assert.Equal(t, certificate, credentials.CA)
	assert.NotContains(t, credentials.CA+credentials.Certificate, "PRIVATE")
	_, err = tls.X509KeyPair([]byte(certificate), []byte(credentials.Key.Reveal()))
	require.Error(t, err, "the runner's key is not the CA's")
	require.NoError(t, connect(credentials.Client, serverOf(t, credentials)))

	require.ErrorIs(t, ca.Rotate(), fields.ErrInvalid)
	long := mtls.Request{Name: "a", Validity: 2 * day}
	_, err = ca.Issue(t.Context(), long)
	require.ErrorContains(t, err, "RotateTo")
	require.NoError(t, ca.RotateTo(supplied(t, true, 30*day)))
	assert.NotEqual(t, certificate, issue(t, ca, long).CA)
}

func TestParseCASaysWhatIsWrong(t *testing.T) {
	certificate, key := supplied(t, true, day)
	leaf, leafKey := supplied(t, false, day)
	expired, expiredKey := supplied(t, true, -time.Hour)
	for want, pair := range map[string]struct {
		certificate string
		key         registration.Secret
	}{
		"in PEM": {"text", key}, "does not match": {certificate, leafKey}, "CA:TRUE": {leaf, leafKey}, "valid only from": {expired, expiredKey},
	} {
		_, err := mtls.ParseCA(pair.certificate, pair.key)
		assert.ErrorIs(t, err, fields.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestRSAKeyIsPKCS1(t *testing.T) {
	credentials := issue(t, newCA(t), mtls.Request{Name: "a", RSA: true})
	block, _ := pem.Decode([]byte(credentials.Key.Reveal()))
	assert.Equal(t, "RSA PRIVATE KEY", block.Type)
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	require.NoError(t, err)
	assert.Equal(t, 2048, key.N.BitLen())
	assert.NoError(t, connect(credentials.Client, serverOf(t, credentials)))
}

func TestBadRequestIsReportedByField(t *testing.T) {
	ca := newCA(t)
	for _, name := range []string{"", "*", "a.b", "-a", "A", strings.Repeat("a", 64)} {
		_, err := ca.Issue(t.Context(), mtls.Request{Name: name, Validity: 8 * day})
		mistakes := fields.Split(err)
		require.Len(t, mistakes, 2, name)
		assert.Equal(t, []string{"Name", "Validity"}, []string{mistakes[0].Field, mistakes[1].Field})
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := ca.Issue(ctx, mtls.Request{Name: "a"})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestKeysAreNeverPrinted(t *testing.T) {
	ca := newCA(t)
	credentials := issue(t, ca, mtls.Request{Name: "a"})
	encoded, err := json.Marshal(credentials)
	require.NoError(t, err)
	text := fmt.Sprintf("%v %+v %#v %s", credentials, credentials, credentials, encoded)
	assert.NotContains(t, text, strings.Split(credentials.Key.Reveal(), "\n")[1])
}

func TestServerConfigFromEnvReadsFilesOrVariables(t *testing.T) {
	_, err := mtls.ServerConfigFromEnv()
	require.ErrorContains(t, err, mtls.EnvKeyFile)

	credentials := issue(t, newCA(t), mtls.Request{Name: "a"})
	keyFile := filepath.Join(t.TempDir(), "tls.key")
	require.NoError(t, os.WriteFile(keyFile, []byte(credentials.Key.Reveal()), 0o600))
	t.Setenv(mtls.EnvCA, credentials.CA)
	t.Setenv(mtls.EnvCertificate, credentials.Certificate)
	t.Setenv(mtls.EnvKeyFile, keyFile)
	server, err := mtls.ServerConfigFromEnv()
	require.NoError(t, err)
	assert.NoError(t, connect(credentials.Client, server))
}

func BenchmarkIssue(b *testing.B) {
	ca, err := mtls.NewCA()
	require.NoError(b, err)
	for _, useRSA := range []bool{false, true} {
		b.Run(fmt.Sprint("rsa=", useRSA), func(b *testing.B) {
			for b.Loop() {
				_, err := ca.Issue(b.Context(), mtls.Request{Name: "a", RSA: useRSA})
				require.NoError(b, err)
			}
		})
	}
}
