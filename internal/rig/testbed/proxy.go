package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// Proxy passes TCP connections on to a server, and can make that server seem to
// go away and come back.
type Proxy struct {
	// Address is the host and port, on loopback, to use in place of the server's.
	Address string

	mu   sync.Mutex
	up   context.Context // Ends when the proxy is cut.
	down context.CancelFunc
}

// NewProxy starts a proxy to address on network, which is "tcp" or "unix". It
// stops when the test ends.
func NewProxy(t testing.TB, network, address string) *Proxy {
	t.Helper()
	listener := listen(t, "127.0.0.1")
	p := &Proxy{Address: listener.Addr().String()}
	p.Restore()
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { p.relay(client, network, address) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		relays.Wait()
	})
	return p
}

// Cut breaks every open connection, and each new one until [Proxy.Restore].
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down()
}

// Restore lets new connections through again.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.up == nil || p.up.Err() != nil {
		p.up, p.down = context.WithCancel(context.Background())
	}
}

func (p *Proxy) relay(client net.Conn, network, address string) {
	defer client.Close()
	p.mu.Lock()
	up := p.up
	p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(up, network, address)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(up, func() { _, _ = client.Close(), server.Close() })()
	var sending sync.WaitGroup
	sending.Go(func() { pass(server, client) })
	pass(client, server)
	sending.Wait()
}

// pass copies one direction, and then ends only that direction.
func pass(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
