package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/runnerkit/runnerkit/runner"
)

// Store keeps a [State]. It is safe for concurrent use, but of the daemons that
// share a state only the leader should change it.
type Store struct {
	mu     sync.Mutex
	medium medium
}

// medium holds the stored bytes.
type medium interface {
	fmt.Stringer
	// read returns nil if nothing is stored.
	read(ctx context.Context) ([]byte, error)
	// write replaces what read last returned, whole or not at all.
	write(ctx context.Context, data []byte) error
}

// objectName differs for each Manager, so that several can share a directory or a namespace.
func objectName(manager string) string {
	return runner.Owner{Manager: manager, Pool: manager}.Prefix() + "state"
}

// InMemory returns a Store that ends with the process.
func InMemory() *Store { return &Store{medium: &memory{}} }

// Load returns the stored state, which is zero if there is none or on an error.
func (s *Store) Load(ctx context.Context) (State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, err := s.load(ctx)
	return state, s.explain("read", err)
}

func (s *Store) load(ctx context.Context) (State, error) {
	data, err := s.medium.read(ctx)
	if err != nil {
		return State{}, err
	}
	return decode(data)
}

// Update stores what change makes of the stored state. It writes only if that differs.
func (s *Store) Update(ctx context.Context, change func(*State)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, err := s.load(ctx)
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return s.explain("read", err)
	}
	before := encode(state)
	change(&state)
	if after := encode(state); err != nil || !bytes.Equal(before, after) {
		return s.explain("write", s.medium.write(ctx, after))
	}
	return nil
}

func (s *Store) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the state in %s: %w", verb, s.medium, err)
}

type memory struct{ data []byte }

func (*memory) String() string { return "memory" }

func (m *memory) read(context.Context) ([]byte, error) { return m.data, nil }

func (m *memory) write(_ context.Context, data []byte) error {
	m.data = data
	return nil
}
