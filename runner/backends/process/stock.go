package process

import (
	"context"
	"sync"
	"time"
)

const (
	// maxStock bounds the disk space and the descriptors that the stock holds.
	maxStock = 8
	// restockDelay keeps the copying from competing with the runners that have just started.
	restockDelay = 10 * time.Second
)

// stock holds copies of the install that were made ahead of the starts that will need them.
// It aims at as many as were ever asked for between two fills. A start that finds none copies for itself.
type stock struct {
	config Config
	// keeper is held by the one call of keep that is at work.
	keeper chan struct{}
	// taken has a value after a start, and removed after a removal.
	taken, removed chan struct{}

	mu     sync.Mutex
	copies []advanceCopy
	// asked counts the starts since the last fill.
	asked, target int
}

func newStock(config Config) *stock {
	return &stock{config: config, keeper: make(chan struct{}, 1), taken: make(chan struct{}, 1), removed: make(chan struct{}, 1), target: 1}
}

// keep fills the stock until ctx ends, and then empties it.
func (s *stock) keep(ctx context.Context) {
	if s.config.Install == "" {
		return
	}
	select {
	case s.keeper <- struct{}{}:
		defer func() { <-s.keeper }()
	case <-ctx.Done():
		return
	}
	defer s.discard()
	for ctx.Err() == nil {
		s.fill(ctx)
		select {
		case <-s.taken:
		case <-ctx.Done():
		}
		select {
		case <-s.removed:
		case <-time.After(restockDelay):
		case <-ctx.Done():
		}
	}
}

// fill gives up at any fault, which the next start meets and reports if it matters.
func (s *stock) fill(ctx context.Context) {
	s.mu.Lock()
	s.asked = 0
	missing := s.target - len(s.copies)
	s.mu.Unlock()
	if missing <= 0 {
		return
	}
	files, size := largestFiles(s.config.Install)
	if len(files) == 0 || makePrivate(s.config.Dir) != nil {
		return
	}
	for range missing {
		// Jobs need the disk more, so a copy must leave room for a full stock above the floor.
		if checkFreeSpace(s.config.Dir, max(s.config.MinFreeBytes, 0)+maxStock*size) != nil {
			return
		}
		ahead, err := copyAhead(ctx, files, s.config.Dir)
		if err != nil {
			return
		}
		s.mu.Lock()
		s.copies = append(s.copies, ahead)
		s.mu.Unlock()
	}
}

// take returns a copy, which is empty if there is none.
func (s *stock) take() (ahead advanceCopy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked++
	s.target = min(max(s.target, s.asked), maxStock)
	select {
	case <-s.removed: // Only a later removal shows that the starts are over.
	default:
	}
	wake(s.taken)
	if len(s.copies) > 0 {
		ahead, s.copies = s.copies[0], s.copies[1:]
	}
	return ahead
}

// discard frees every copy, and reports whether there was one.
func (s *stock) discard() bool {
	s.mu.Lock()
	copies := s.copies
	s.copies = nil
	s.mu.Unlock()
	for _, ahead := range copies {
		ahead.discard()
	}
	return len(copies) > 0
}
