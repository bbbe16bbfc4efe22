package fakecore

import (
	"context"
	"path"
	"slices"
	"strconv"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

const filesDirectory = "/runnerkit/files"

// Spawn runs play on a goroutine of its own, as a fake backend's program. Its ctx
// ends when it is killed, and signals yields term for each SIGTERM.
func Spawn[S any](term S, exit func(code int), play func(ctx context.Context, signals <-chan S) int) (signal func(), kill func(fault.Killer)) {
	const pendingSignals = 8
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan S, pendingSignals)
	go func() {
		defer cancel()
		exit(play(ctx, signals))
	}()
	signal = func() {
		select {
		case signals <- term:
		default:
		}
	}
	return signal, func(fault.Killer) { cancel() }
}

// Environment returns the Getenv of a fake instance of spec.
func Environment(spec runner.Spec) func(name string) string {
	return func(name string) string {
		switch {
		case name == runner.EnvName:
			return spec.Name
		case name == runner.EnvFiles:
			return filesDirectory
		case name == runner.EnvPort && spec.Port != 0:
			return strconv.Itoa(spec.Port)
		}
		for _, file := range spec.Files {
			if slices.Contains(file.PathEnv, name) {
				return FullPath(file.Path)
			}
		}
		if secret, ok := spec.Secrets[name]; ok {
			return secret.Reveal()
		}
		return spec.Env[name]
	}
}

// FullPath returns where a fake instance finds the file of the given name.
func FullPath(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(filesDirectory, name)
}
