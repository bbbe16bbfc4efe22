package runnertest

import (
	"context"
	"errors"
	"net"
)

var errRefused = errors.New("connection refused: no Func of the fake backend listens there")

// DialContext connects, in memory, to the [Process.Listener] of the running
// instance that has this address. It suits an http.Transport or a gRPC dialer,
// and works inside a [testing/synctest] bubble. As with [net.Pipe], a write waits
// for its reader.
func (b *Backend) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	var conn net.Conn
	err := errRefused
	if port := b.listenerAt(address); port != nil {
		conn, err = port.dial(ctx)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: memoryAddress(address), Err: err}
	}
	return conn, nil
}

func (b *Backend) listenerAt(address string) *listener {
	for _, record := range b.Instances() {
		if address == "" || record.Address != address {
			continue
		}
		if in := b.named(record.Name); in != nil {
			in.control.Lock()
			defer in.control.Unlock()
			return in.port
		}
	}
	return nil
}

type memoryAddress string

func (memoryAddress) Network() string  { return "memory" }
func (a memoryAddress) String() string { return string(a) }

// listener is the port of one instance.
type listener struct {
	address  memoryAddress
	incoming chan net.Conn
	// open ends with Close, which spares the connections, and alive with the instance.
	open, alive  context.Context
	close, sever context.CancelFunc
}

func newListener(address string) *listener {
	l := &listener{address: memoryAddress(address), incoming: make(chan net.Conn)}
	l.alive, l.sever = context.WithCancel(context.Background())
	l.open, l.close = context.WithCancel(l.alive)
	return l
}

func (l *listener) dial(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.incoming <- far:
		context.AfterFunc(l.alive, func() { _ = far.Close() })
		return near, nil
	case <-l.open.Done():
		return nil, errRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Close() error {
	l.close()
	return nil
}
