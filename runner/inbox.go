package runner

import "sync"

// inbox queues messages for a pool's goroutine. Posting never blocks, so a provider
// may report while it holds its own locks.
type inbox struct {
	woken chan struct{}

	mu     sync.Mutex
	queued []message
}

func (in *inbox) post(m message) {
	in.mu.Lock()
	in.queued = append(in.queued, m)
	in.mu.Unlock()
	in.wake()
}

// wake asks for a pass. Wakes that come before it begins are one.
func (in *inbox) wake() {
	select {
	case in.woken <- struct{}{}:
	default:
	}
}

func (in *inbox) take() []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.queued
	in.queued = nil
	return taken
}

// signal wakes all that wait for it. The zero value is ready for use.
type signal struct {
	mu    sync.Mutex
	fired chan struct{}
}

// next returns a channel that the next fire closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}
