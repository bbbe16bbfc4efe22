package testbed

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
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
	// era counts the hangs that have begun or ended, and so is odd during one.
	era atomic.Int64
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

// Hang silences every open connection for good, and each new one until [Proxy.Restore], as a lost route does.
func (p *Proxy) Hang() { p.era.Or(1) }

// Restore lets new connections through again.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.era.Add(p.era.Load() % 2)
	if p.up == nil || p.up.Err() != nil {
		p.up, p.down = context.WithCancel(context.Background())
	}
}

func (p *Proxy) relay(client net.Conn, network, address string) {
	defer client.Close()
	p.mu.Lock()
	up, era := p.up, p.era.Load()
	p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(up, network, address)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(up, func() { _, _ = client.Close(), server.Close() })()
	var sending sync.WaitGroup
	sending.Go(func() { p.pass(server, client, era) })
	p.pass(client, server, era)
	sending.Wait()
}

// pass copies one direction, and then ends only that direction.
func (p *Proxy) pass(to, from net.Conn, era int64) {
	hung := func() bool { return era%2 == 1 || p.era.Load() != era }
	for chunk := make([]byte, 32<<10); ; {
		n, err := from.Read(chunk)
		if n > 0 && !hung() {
			_, err = to.Write(chunk[:n])
		}
		if err != nil {
			break
		}
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok && !hung() {
		_ = half.CloseWrite()
	}
}
