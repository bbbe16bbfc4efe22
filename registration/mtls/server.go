package mtls

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/runnerkit/runnerkit/registration"
)

// The variables in which a runner finds its credentials: either the PEM text
// itself, or the path of a file that holds it.
const (
	EnvCA              = "RUNNERKIT_TLS_CA"
	EnvCertificate     = "RUNNERKIT_TLS_CERT"
	EnvKey             = "RUNNERKIT_TLS_KEY"
	EnvCAFile          = EnvCA + fileSuffix
	EnvCertificateFile = EnvCertificate + fileSuffix
	EnvKeyFile         = EnvKey + fileSuffix
)

const fileSuffix = "_FILE"

// ServerConfig returns the runner's end. It accepts only a client whose
// certificate the CA issued for this very runner: its common name must be the
// server certificate's.
func (c Credentials) ServerConfig() (*tls.Config, error) {
	identity, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key.Reveal()))
	if err != nil {
		return nil, fmt.Errorf("read the runner's certificate and key: %w", err)
	}
	own, err := x509.ParseCertificate(identity.Certificate[0])
	if err != nil {
		return nil, fmt.Errorf("read the runner's certificate: %w", err)
	}
	clients := x509.NewCertPool()
	if !clients.AppendCertsFromPEM([]byte(c.CA)) {
		return nil, errors.New("read the CA: it holds no certificate in PEM")
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{identity},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    clients,
		VerifyConnection: func(state tls.ConnectionState) error {
			if peers := state.PeerCertificates; len(peers) == 0 || peers[0].Subject.CommonName != own.Subject.CommonName {
				return fmt.Errorf("the client has no certificate for runner %s", own.Subject.CommonName)
			}
			return nil
		},
	}, nil
}

// ServerConfigFromEnv is [Credentials.ServerConfig] for a runner that was given
// its credentials as files or as variables.
func ServerConfigFromEnv() (*tls.Config, error) {
	ca, caErr := fromEnv(EnvCA)
	certificate, certificateErr := fromEnv(EnvCertificate)
	key, keyErr := fromEnv(EnvKey)
	if err := errors.Join(caErr, certificateErr, keyErr); err != nil {
		return nil, err
	}
	return Credentials{CA: ca, Certificate: certificate, Key: registration.NewSecret(key)}.ServerConfig()
}

func fromEnv(name string) (string, error) {
	if text := os.Getenv(name); text != "" {
		return text, nil
	}
	path := os.Getenv(name + fileSuffix)
	if path == "" {
		return "", fmt.Errorf("neither %s nor %s is set: start this program as a runner of a lease pool", name, name+fileSuffix)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name+fileSuffix, err)
	}
	return string(data), nil
}
