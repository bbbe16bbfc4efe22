package config

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/providers/direct/tfrunner"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

// Authority is a CA in memory that remembers its certificates, which a caller in
// another process needs in order to verify a runner.
type Authority struct {
	*mtls.CA
	certificates sync.Map
}

// Issue implements [direct.Issuer].
func (a *Authority) Issue(ctx context.Context, req mtls.Request) (mtls.Credentials, error) {
	credentials, err := a.CA.Issue(ctx, req)
	if err == nil {
		a.certificates.Store(credentials.IssuerID, credentials.CA)
	}
	return credentials, err
}

// Certificates returns, in PEM, each certificate under which a has issued.
func (a *Authority) Certificates() string {
	var all strings.Builder
	for _, certificate := range a.certificates.Range {
		all.WriteString(certificate.(string))
	}
	return all.String()
}

// IsDirect reports whether the named pool has the direct provider.
func (f *File) IsDirect(pool string) bool {
	return slices.ContainsFunc(f.Pools, func(p Pool) bool { return p.Name == pool && p.Provider.Direct != nil })
}

func dispatcherOf(previous *Setup) *direct.Dispatcher {
	if previous != nil {
		return previous.Dispatcher
	}
	dispatcher, _ := direct.NewDispatcher(direct.Config{}) // The zero config is valid.
	return dispatcher
}

func (b *builder) direct(key string, p Pool) runner.Provider {
	if b.file.Auth.Token == (Token{}) && !b.isSpoiled("auth") {
		b.addf(key, "lets callers run any command, so it needs a token: set auth.tokenEnv or auth.tokenFile")
	}
	d := p.Provider.Direct
	dispatcher, lease := b.result.Dispatcher, d.Lease
	commands := direct.CommandsConfig{Images: d.Images, MaxCPU: float64(d.MaxCPU), MaxMemory: int64(d.MaxMemory), KeepResults: time.Duration(d.KeepResults)}
	if lease == nil {
		return b.keepProvider(key, nil, func() (runner.Provider, error) { return dispatcher.CommandsWith(commands) }, p.Name, commands)
	}
	if len(d.Images) > 0 || d.MaxCPU != 0 || d.MaxMemory != 0 || d.KeepResults != 0 {
		b.addf(key+".lease", "excludes images, maxCpu, maxMemory and keepResults, which are for commands: remove one or the other")
	}

	key += ".lease"
	var config direct.LeaseConfig
	if lease.TFRunner {
		config = tfrunner.LeaseConfig()
		if slices.ContainsFunc(p.Places(), func(b Backend) bool { return b.Kubernetes == nil }) || lease.Variables {
			b.addf(key+".tfRunner", "needs the kubernetes backend, and excludes variables")
		}
	}
	if lease.Variables {
		config.Deliver = direct.AsVariables
	}
	authority, err := keep(b, func() (*Authority, error) {
		ca, err := mtls.NewCA()
		return &Authority{CA: ca}, err
	}, p.Name)
	if b.explain(key, err, nil); err != nil {
		return nil
	}
	b.result.Authorities[p.Name] = authority
	config.Issuer, config.RSA, config.TimeLimit = authority, config.RSA || lease.RSA, time.Duration(lease.TimeLimit)
	return b.keepProvider(key, nil, func() (runner.Provider, error) { return dispatcher.Leases(config) }, p.Name, lease)
}
