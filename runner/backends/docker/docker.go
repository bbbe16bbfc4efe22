// Package docker runs runners as containers on a Docker Engine with API 1.41 or later.
//
// An instance is the runner's container, its setup containers and sidecars, and
// its volumes. All that the backend knows of one is kept in their names and
// labels, so any later process can adopt it. No container is privileged or sees
// its host unless the config or the template asks for that.
//
// See docs/docker.md for the manual.
package docker

import (
	"sync"

	"github.com/runnerkit/runnerkit/runner"
)

// Backend is a [runner.Backend] on one Docker Engine. Any number of pools and
// Managers can share it.
type Backend struct {
	config    Config
	revision  string
	dialer    *dialer
	pulls     pulls
	refresher refresher

	mu       sync.Mutex
	starts   map[runner.Ref]*start
	watches  map[*watch]struct{}
	lastList map[runner.Owner]map[string]listed
}

var _ runner.Backend = (*Backend)(nil)

// New returns a Backend, or every mistake in config. It does not reach the engine.
func New(config Config) (*Backend, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	revision, err := config.revision()
	if err != nil {
		return nil, err
	}
	return &Backend{
		config:   config,
		revision: revision,
		dialer:   newDialer(config),
		starts:   map[runner.Ref]*start{},
		watches:  map[*watch]struct{}{},
		lastList: map[runner.Owner]map[string]listed{},
	}, nil
}

// Describe implements [runner.Backend].
func (b *Backend) Describe() runner.BackendInfo {
	able := abilities{b}
	return runner.BackendInfo{
		Kind: "docker", Location: b.config.Host, Revision: b.revision,
		Watcher: able, Logs: able, Checker: able, Validator: able, Surveyor: able,
	}
}

// abilities carries the optional methods, which callers reach through Describe.
type abilities struct{ *Backend }

// Close ends pulls in the background, and frees the idle connections to the engine, but
// not those of [Config.Client]. It stops no runner, and the Backend can still be used.
func (b *Backend) Close() error {
	b.refresher.stop()
	return b.dialer.close()
}
