// Package state keeps what runnerd remembers from one start, or one leader, to the
// next. It holds no secret, and the daemon works without it.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
)

// version is the newest version of the stored format. A field may be added within one.
const version = 1

var (
	// ErrCorrupt marks a stored state that cannot be understood. [Store.Update] replaces it.
	ErrCorrupt = errors.New("it is corrupt")
	// ErrNewer marks a state in a later release's format, which is left as it is.
	ErrNewer = errors.New("a later runnerd wrote it")
)

// State is all that is remembered. Its zero value is that of a first start.
type State struct {
	// Leader and Webhooks are the addresses at which the daemon that last took the lead listens.
	Leader   string `json:"leader,omitempty"`
	Webhooks string `json:"webhooks,omitempty"`
	// Pools are those that may have runners, by name.
	Pools map[string]Pool `json:"pools,omitempty"`
}

// Pool is what is remembered of one pool.
type Pool struct {
	// Applied is what the pool last ran with: its entry of the config file, in YAML.
	Applied string `json:"applied,omitempty"`
	// Good is the latest Applied of which a runner came online, for a pool that may roll back.
	Good string `json:"good,omitempty"`
	// Former are the places that the pool has left, and where it still has runners.
	Former []Former `json:"former,omitempty"`
	// Paused is set by runnerd pause, until runnerd resume.
	Paused bool `json:"paused,omitempty"`
}

// Former is what a pool has left at an earlier place.
type Former struct {
	// Settings are in the form of [Pool.Applied].
	Settings string   `json:"settings"`
	Runners  []string `json:"runners"`
}

// Edit changes the named pool, which it adds if need be.
func (s *State) Edit(name string, edit func(*Pool)) {
	if s.Pools == nil {
		s.Pools = map[string]Pool{}
	}
	pool := s.Pools[name]
	edit(&pool)
	s.Pools[name] = pool
}

type stored struct {
	Version int `json:"version"`
	State
}

func encode(s State) []byte {
	data, _ := json.MarshalIndent(stored{version, s}, "", "  ") // Nothing in it can fail.
	return append(data, '\n')
}

// decode takes nil for a state that was never stored.
func decode(data []byte) (State, error) {
	if data == nil {
		return State{}, nil
	}
	var s stored
	switch err := json.Unmarshal(data, &s); {
	case s.Version > version:
		return State{}, fmt.Errorf("%w, in version %d", ErrNewer, s.Version)
	case err != nil:
		return State{}, fmt.Errorf("%w: %w", ErrCorrupt, err)
	case s.Version < 1:
		return State{}, fmt.Errorf("%w: it has no version", ErrCorrupt)
	default:
		return s.State, nil
	}
}
