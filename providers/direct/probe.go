package direct

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	probeTimeout = 5 * time.Second
	// The pause between probes grows from the first to the last, so that a quick
	// server is found at once and a slow one is not hammered.
	firstProbePause = 5 * time.Millisecond
	lastProbePause  = 250 * time.Millisecond
	// rejectionWait is how long a handshake waits for a server that neither closes
	// the connection nor refuses the client.
	rejectionWait = 200 * time.Millisecond
)

// Follow probes a new runner until it is ready or has left.
func (v *leaseProvider) Follow(ctx context.Context, r runner.Runner) {
	p := v.dispatcher.lock(r.Owner)
	s := v.seatOf(p, r)
	if s == nil || s.server == nil || s.presence != runner.PresencePending {
		p.unlock()
		return
	}
	s.server.runner, s.server.endpoint.Address = r, r.Instance.Address
	endpoint := s.server.endpoint
	p.unlock()

	for pause := firstProbePause; ; pause = min(pause*3/2, lastProbePause) {
		if p.probed(s, v.probe(ctx, endpoint)) {
			return
		}
		if !timers.Sleep(ctx, pause) {
			return
		}
	}
}

func (v *leaseProvider) probe(ctx context.Context, endpoint Endpoint) error {
	if endpoint.Address == "" {
		return errors.New("the backend gave the runner no address")
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	endpoint.TLS = endpoint.TLS.Clone()
	return v.config.Probe(ctx, endpoint)
}

// probed records the result of a probe, and reports whether it was the last.
func (p *pool) probed(s *seat, err error) bool {
	p.dispatcher.mu.Lock()
	defer p.unlock()
	switch {
	case s.leaving() || p.seats[s.name] != s || s.presence != runner.PresencePending:
	case err != nil:
		s.server.notReady = "the last probe failed: " + err.Error()
		return false
	case s.job != nil:
		p.grant(s)
	default:
		s.presence, p.setback = runner.PresenceIdle, nil
		p.announce(s)
		p.settle()
	}
	return true
}

// handshake is the default probe: each end must accept the other's certificate.
func (c LeaseConfig) handshake(ctx context.Context, endpoint Endpoint) error {
	raw, err := c.DialContext(ctx, "tcp", endpoint.Address)
	if err != nil {
		return err
	}
	defer raw.Close()
	config := cmp.Or(endpoint.TLS, &tls.Config{})
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(endpoint.Address)
	}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return err
	}
	// In TLS 1.3 the client's handshake ends before the server has judged it. A
	// refusal comes as an alert; a server that accepted answers our close with its own.
	// Both may write at once, and a connection in memory has no buffer.
	_ = conn.SetDeadline(time.Now().Add(rejectionWait))
	go func() { _ = conn.CloseWrite() }()
	_, err = conn.Read(make([]byte, 1))
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return err
	}
	return nil
}
