package config

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

// Settings returns p as [Setup.Restore] takes it: YAML that holds no secret, and
// that means the same wherever the file is.
func (p Pool) Settings() string { return toYAML(describe(reflect.ValueOf(p))) }

// Restore builds a pool that the file no longer has, in order to drain it. It shares
// s's clients. It is paused, and has stand-ins for its runners' secrets. A credential
// that is gone shows when it is used.
func (s *Setup) Restore(settings string) (runner.Pool, error) { return s.rebuild(settings, true) }

// LastGood builds earlier settings of a pool, with their secrets, for [runner.Pool.LastGood].
func (s *Setup) LastGood(settings string) (runner.Pool, error) { return s.rebuild(settings, false) }

func (s *Setup) rebuild(settings string, toDrain bool) (runner.Pool, error) {
	root, mistake := parse([]byte(settings))
	if mistake != nil {
		return runner.Pool{}, errors.New(mistake.Problem)
	}
	f := &File{Name: s.File.Name, Auth: s.File.Auth, path: "the remembered settings", places: places{}}
	d := decoder{report: report{file: f}}
	var p Pool
	if d.decode(root, reflect.ValueOf(&p).Elem(), "pool", root.Line); d.err() != nil {
		return runner.Pool{}, d.err()
	}
	if !slices.ContainsFunc(s.File.Budgets, func(b Budget) bool { return b.Name == p.Budget }) {
		p.Budget = ""
	}
	p.Paused = toDrain
	b := newBuilder(&d.report, s, s.Manager.Logger)
	b.restoring = toDrain
	pool := b.pool("pool", p)
	if pool.Provider == nil || len(BackendsOf(pool)) == 0 || slices.Contains(BackendsOf(pool), nil) {
		return runner.Pool{}, cmp.Or(b.err(), errors.New("they name no provider or no backend"))
	}
	if toDrain {
		return pool, nil
	}
	return pool, b.err()
}

// BackendsOf returns all the places where a pool's runners run.
func BackendsOf(pool runner.Pool) (backends []runner.Backend) {
	if pool.Backend != nil {
		backends = append(backends, pool.Backend)
	}
	for _, listed := range pool.Backends {
		backends = append(backends, listed.Backend)
	}
	return backends
}

// Owner returns the owner of the named pool's runners.
func (s *Setup) Owner(pool string) runner.Owner {
	return runner.Owner{Manager: s.File.Name, Pool: pool}
}
