package config

import (
	"cmp"
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// Address returns the address of the main listener.
func (f *File) Address() string { return cmp.Or(f.Listen, DefaultListen) }

// IsLoopback reports whether host is this machine, as seen only from itself.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// daemon checks the keys that are runnerd's own, and not the library's.
func (b *builder) daemon() {
	f := b.file
	if f.Version != nil && *f.Version < 1 {
		b.addf("version", "is %d: give %d, or leave it out", *f.Version, Version)
	}
	if f.Auth.Token != (Token{}) {
		token := b.token("auth", f.Auth.Token)
		b.read("auth", token, "")
		b.result.Token = registration.NewCache(token)
	}
	if host, ok := b.listenHost("listen", f.Address()); ok && !IsLoopback(host) && f.Auth == (Auth{}) {
		b.addf("listen", "is not on loopback, and log tails can be private: set auth.tokenEnv or auth.tokenFile, "+
			"or show them to anyone with auth.publicStatus: true")
	}
	if f.WebhookListen != "" {
		b.listenHost("webhookListen", f.WebhookListen)
		if f.WebhookListen == f.Address() && !strings.HasSuffix(f.WebhookListen, ":0") {
			b.addf("webhookListen", "is the same as listen: leave it out, or give another port")
		}
	}
	if f.Tracing != nil {
		if _, err := serviceurl.Parse(f.Tracing.Endpoint); err != nil || !strings.Contains(f.Tracing.Endpoint, "://") {
			b.addf("tracing.endpoint", "is not a collector's URL: write it like http://localhost:4318")
		}
	}
}

func (b *builder) listenHost(key, address string) (host string, ok bool) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		b.addf(key, "is %q: give a host and a port, such as %s", clip(address), DefaultListen)
		return "", false
	}
	return host, true
}

// refuseRestart reports the changes that a running daemon cannot make.
func (b *builder) refuseRestart(old *File) {
	f := b.file
	for _, setting := range []struct {
		key      string
		old, new any
	}{
		{"name", old.Name, f.Name}, {"listen", old.Address(), f.Address()}, {"webhookListen", old.WebhookListen, f.WebhookListen},
		{"elector", old.Elector, f.Elector}, {"tracing", old.Tracing, f.Tracing}, {"stateDir", old.StateDir, f.StateDir},
		{"lookInterval", old.LookInterval, f.LookInterval}, {"callTimeout", old.CallTimeout, f.CallTimeout},
		{"history", old.History, f.History},
	} {
		if !reflect.DeepEqual(setting.old, setting.new) {
			b.addf(setting.key, "cannot change in a reload: restart runnerd, or undo the change")
		}
	}
}

func (b *builder) elector(e *Elector) (elector runner.Elector) {
	var err error
	switch {
	case e == nil || !b.one("elector", *e):
	case e.Process != nil:
		elector, err = process.NewElector(process.ElectorConfig{Dir: string(e.Process.Dir)})
		b.explain("elector.process", err, nil)
	default:
		k := e.Kubernetes
		elector, err = kubernetes.NewElector(kubernetes.ElectorConfig{
			Namespace: k.Namespace, Kubeconfig: string(k.Kubeconfig), Context: k.Context, LeaseDuration: time.Duration(k.LeaseDuration),
		})
		b.explain("elector.kubernetes", err, nil)
	}
	return elector
}
