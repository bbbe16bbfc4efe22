package direct

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

// LeaseConfig configures a pool of server runners. The zero value suits a server
// that listens on [runner.EnvPort] with [mtls.ServerConfigFromEnv].
type LeaseConfig struct {
	// Labels let leases select the pool.
	Labels []string
	// Runner is the default template, under the pool's. Its Port defaults to 8443.
	Runner runner.Template
	// Issuer makes each runner's credentials. Nil means a CA in memory.
	Issuer Issuer
	// RSA asks for runners' keys in RSA PKCS#1.
	RSA bool
	// Deliver says how a runner gets its credentials. Nil means [AsFiles].
	Deliver Delivery
	// Probe is called until it returns nil, which makes the runner ready, or until
	// the pool's StartTimeout. Each call has five seconds. Nil means a TLS handshake.
	Probe func(ctx context.Context, endpoint Endpoint) error
	// DialContext connects the default probe to a runner; a Probe of your own does
	// not use it. Nil means the network.
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
	// TimeLimit is when a lease that was not released is interrupted. Zero means
	// two hours, and the most is six days.
	TimeLimit time.Duration
	// StopGrace is how long an interrupted runner has between SIGTERM and being
	// killed, unless its pool says otherwise. Zero means five minutes.
	StopGrace time.Duration
}

// Issuer makes the credentials of server runners. [*mtls.CA] is one.
type Issuer interface {
	// Issue returns new credentials for one runner. It is called concurrently.
	Issue(ctx context.Context, req mtls.Request) (mtls.Credentials, error)
	// ID returns the IssuerID that new credentials would have, without I/O. When it
	// changes, warm runners are replaced; leased ones are left alone.
	ID() string
}

// Delivery turns the credentials of the named runner into a last layer of its template.
type Delivery func(name string, credentials mtls.Credentials) (runner.Template, error)

// AsFiles delivers credentials as the files ca.crt, tls.crt and tls.key, whose
// paths are in [mtls.EnvCAFile], [mtls.EnvCertificateFile] and [mtls.EnvKeyFile].
func AsFiles(_ string, credentials mtls.Credentials) (runner.Template, error) {
	return runner.Template{Files: []runner.File{
		{Path: "ca.crt", Content: credentials.CA, PathEnv: []string{mtls.EnvCAFile}},
		{Path: "tls.crt", Content: credentials.Certificate, PathEnv: []string{mtls.EnvCertificateFile}},
		{Path: "tls.key", Secret: credentials.Key, PathEnv: []string{mtls.EnvKeyFile}},
	}}, nil
}

// AsVariables delivers credentials in [mtls.EnvCA], [mtls.EnvCertificate] and [mtls.EnvKey].
func AsVariables(_ string, credentials mtls.Credentials) (runner.Template, error) {
	return runner.Template{
		Env:     map[string]string{mtls.EnvCA: credentials.CA, mtls.EnvCertificate: credentials.Certificate},
		Secrets: map[string]registration.Secret{mtls.EnvKey: credentials.Key},
	}, nil
}

// AsSecret is for a runner on Kubernetes that fetches its credentials through the
// API. They are the keys ca.crt, tls.crt and tls.key of the runner's own Secret,
// whose name follows flag at the end of the runner's arguments.
func AsSecret(flag string) Delivery {
	return func(name string, credentials mtls.Credentials) (runner.Template, error) {
		template, err := AsFiles(name, credentials)
		template.Args = []string{flag, name}
		return template, err
	}
}

const (
	// shelfLife is how long a runner may wait for a lease. Its certificate covers
	// that and the longest lease, so that it never expires in one.
	shelfLife    = time.Hour
	maxTimeLimit = 6 * 24 * time.Hour
)

// Leases returns the provider of a pool of server runners. The pool's Min and
// Scaler can keep runners warm; one that has waited an hour is replaced.
//
// Runners that an earlier Manager started have lost their callers, and are
// stopped with the stop grace. No lease with a key is granted until they are gone.
func (d *Dispatcher) Leases(config LeaseConfig) (runner.Provider, error) {
	var mistakes fields.List
	if config.TimeLimit < 0 || config.TimeLimit > maxTimeLimit {
		mistakes.Addf("TimeLimit", "is %s: give at most %s, or zero for the default", config.TimeLimit, maxTimeLimit)
	}
	if config.StopGrace < 0 {
		mistakes.Addf("StopGrace", "is %s: give a positive time, or zero for the default", config.StopGrace)
	}
	if port := config.Runner.Port; port < 0 || port > 65535 {
		mistakes.Addf("Runner.Port", "is %d: give a port up to 65535, or zero for the default", port)
	}
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	if config.Issuer == nil {
		ca, err := mtls.NewCA()
		if err != nil {
			return nil, err
		}
		config.Issuer = ca
	}
	if config.Deliver == nil {
		config.Deliver = AsFiles
	}
	if config.DialContext == nil {
		config.DialContext = new(net.Dialer).DialContext
	}
	if config.Probe == nil {
		config.Probe = config.handshake
	}
	config.Runner = runner.Template{Port: 8443}.Merge(config.Runner)
	config.TimeLimit = cmp.Or(config.TimeLimit, 2*time.Hour)
	config.StopGrace = cmp.Or(config.StopGrace, 5*time.Minute)
	return &leaseProvider{
		provider: provider{dispatcher: d, kind: leases, labels: slices.Clone(config.Labels), credential: config.Issuer.ID},
		config:   config,
	}, nil
}

// revision holds the settings that a warm runner was made with, beyond its template.
func (c LeaseConfig) revision() string { return fmt.Sprintf("rsa=%t limit=%s", c.RSA, c.TimeLimit) }
