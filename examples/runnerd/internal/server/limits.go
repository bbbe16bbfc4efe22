package server

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxConnections = 4096
	// maxBodies is how many webhooks are read at once. Each has bodyTimeout to get its turn, and as long to arrive.
	maxBodies   = 32
	bodyTimeout = 5 * time.Second
)

// connectionLimit leaves three quarters of the process's open files to its runners.
func connectionLimit() int { return int(max(8, min(openFileLimit()/4, maxConnections))) }

// connections bounds those of all listeners together. At the limit a new one replaces
// an old one, since to make it wait would let idle strangers keep out a health check.
type connections struct {
	limit int

	mu   sync.Mutex
	open map[net.Conn]*connection
	seq  uint64
}

// connection is ordered by use, and then by the seq of its last change. The least gives way first.
type connection struct {
	use int
	seq uint64
}

// What a connection is used for.
const (
	useIdle = iota
	useRequest
	// useHeld never gives way.
	useHeld
)

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*connection{}}
}

type holdKey struct{}

// admit makes room for conn, or closes it if all the others are held.
func (cs *connections) admit(ctx context.Context, conn net.Conn) context.Context {
	if loser := cs.add(conn); loser != nil {
		_ = loser.Close()
	}
	return context.WithValue(ctx, holdKey{}, func() { cs.set(conn, useHeld) })
}

func (cs *connections) add(conn net.Conn) (loser net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) >= cs.limit {
		least := &connection{use: useHeld}
		loser = conn
		for other, c := range cs.open {
			if c.use < least.use || c.use == least.use && c.seq < least.seq {
				loser, least = other, c
			}
		}
	}
	cs.seq++
	cs.open[conn] = &connection{seq: cs.seq}
	delete(cs.open, loser)
	return loser
}

func (cs *connections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateActive:
		cs.set(conn, useRequest)
	case http.StateNew, http.StateIdle:
		cs.set(conn, useIdle)
	case http.StateClosed, http.StateHijacked:
		cs.mu.Lock()
		defer cs.mu.Unlock()
		delete(cs.open, conn)
	}
}

func (cs *connections) set(conn net.Conn, use int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.open[conn]; c != nil {
		cs.seq++
		c.use, c.seq = use, cs.seq
	}
}

// hold keeps the connection of an authorized request open until its answer is complete.
func hold(r *http.Request) {
	if hold, ok := r.Context().Value(holdKey{}).(func()); ok {
		hold()
	}
}

// limitBodies bounds the memory that requests take before their signature can be checked.
func limitBodies(next http.Handler) http.Handler {
	turns := make(chan struct{}, maxBodies)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
			next.ServeHTTP(w, r)
		case <-time.After(bodyTimeout):
			w.Header().Set("Connection", "close")
			w.Header().Set("Retry-After", "5")
			http.Error(w, "too many webhooks are being read", http.StatusServiceUnavailable)
		}
	})
}
