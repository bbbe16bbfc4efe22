package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

// Listener is one of the daemon's addresses.
type Listener struct {
	purpose string
	socket  net.Listener
	http    *http.Server
}

// Addr returns the host and port.
func (l *Listener) Addr() string { return l.socket.Addr().String() }

// ServeHTTP answers a request as if it had come to l.
func (l *Listener) ServeHTTP(w http.ResponseWriter, r *http.Request) { l.http.Handler.ServeHTTP(w, r) }

// Advertise returns the address at which a standby reaches l, or "" if there can be no standby.
func (l *Listener) Advertise(elector *config.Elector) string {
	if elector == nil {
		return ""
	}
	address, err := netip.ParseAddrPort(l.Addr())
	if err != nil || !address.Addr().IsUnspecified() {
		return l.Addr()
	}
	own, _ := net.InterfaceAddrs() // Without any, loopback is all that is left.
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && elector.Process == nil && prefix.Addr().IsGlobalUnicast() {
			return netip.AddrPortFrom(prefix.Addr(), address.Port()).String()
		}
	}
	return fmt.Sprint("127.0.0.1:", address.Port())
}

func (l *Listener) serve() error {
	if err := l.http.Serve(l.socket); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives the requests under way a moment to end.
func (l *Listener) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if l.http.Shutdown(ctx) != nil {
		_ = l.http.Close()
	}
}
