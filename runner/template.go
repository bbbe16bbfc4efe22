package runner

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/registration"
)

// Variables that every backend sets in a runner.
const (
	// EnvName holds the runner's name.
	EnvName = "RUNNERKIT_NAME"
	// EnvFiles holds the directory of the files that have a relative path.
	EnvFiles = "RUNNERKIT_FILES"
	// EnvPort holds the port on which to listen, if [Template.Port] is set.
	EnvPort = "RUNNERKIT_PORT"
)

// Template describes a runner in terms that every backend understands. No text
// in it is ever expanded or given to a shell.
//
// A runner's template is built in layers, by [Template.Merge]: the provider's
// defaults, the pool's, what registration returned, and the pool's Prepare hook.
type Template struct {
	// Image is the container image. The process backend ignores it.
	Image string
	// Command replaces the image's entrypoint and arguments.
	Command []string
	// HostCommand, if set, stands in for Command on a backend without images. A
	// later layer that sets only Command drops it.
	HostCommand []string
	// Args follow the command. With no Command they replace the image's arguments.
	Args []string
	// Env holds plain variables.
	Env map[string]string
	// Secrets holds variables that are kept out of logs and of object specs.
	Secrets map[string]registration.Secret
	// Files are written before the runner starts.
	Files []File
	// Volumes are writable directories.
	Volumes []Volume
	// Setup containers run to their end, in order, before any sidecar starts.
	Setup []Container
	// Sidecars are ready before the runner starts, share its network, and end with it.
	Sidecars []Container
	// CPU is the number of cores guaranteed, with no ceiling. Zero guarantees none.
	CPU float64
	// Memory, in bytes, is both guarantee and limit. Zero sets neither.
	Memory int64
	// Port is set for a runner that is a server; [Instance.Address] then reaches
	// it. A backend whose runners share a host picks another: see [EnvPort].
	Port int
	// Network is the CA and the proxy. The Manager turns it into variables and a
	// file, so a backend never sees it.
	Network Network
}

// File is a file that a runner can read.
type File struct {
	// Path is relative to the directory in [EnvFiles]. Container backends also
	// take an absolute path.
	Path string
	// Content is the text of a file that holds no secret.
	Content string
	// Secret is the text of a file that is kept out of logs. It excludes Content.
	Secret registration.Secret
	// Executable lets the runner run the file.
	Executable bool
	// PathEnv names variables that are set to the file's full path.
	PathEnv []string
	// Shared gives the file, and its variables, to setup containers and sidecars too.
	Shared bool
}

// Data returns the text of the file, whether secret or not.
func (f File) Data() []byte { return []byte(cmp.Or(f.Secret.Reveal(), f.Content)) }

// Volume is a writable directory that begins empty.
type Volume struct {
	// Name is a DNS label of at most 30 characters.
	Name string
	// Path is where the runner finds the volume; a relative one suits the process
	// backend only. If empty, only containers that mount the volume see it.
	Path string
	// Cache makes the pool's runners share the volume, which outlives them.
	Cache bool
}

// Container is a setup step or a sidecar.
type Container struct {
	// Name is a DNS label of at most 30 characters, other than "runner".
	Name string
	// Image defaults to the runner's.
	Image string
	// Command, Args, Env, Secrets, CPU and Memory are as in [Template].
	Command, Args []string
	Env           map[string]string
	Secrets       map[string]registration.Secret
	CPU           float64
	Memory        int64
	// Mounts are the template's volumes that the container sees.
	Mounts []Mount
	// Privileged gives the container full access to its host.
	Privileged bool
	// Ready is a command, run in a sidecar, that succeeds once the sidecar can
	// serve. With none, a sidecar is ready when it has started.
	Ready []string
	// ReadyTimeout is how long Ready may fail. Zero means two minutes.
	ReadyTimeout time.Duration
}

// Mount places a [Volume] in a [Container].
type Mount struct {
	// Volume is the volume's name, and Path an absolute path in the container.
	Volume, Path string
}

// Merge returns t with over laid on it, sharing no map or list that it changes.
// A field set in over wins, except that Args are appended, and that variables,
// files, volumes and containers are replaced one by one, by name or path.
func (t Template) Merge(over Template) Template {
	t.Image = cmp.Or(over.Image, t.Image)
	if len(over.Command) > 0 {
		t.Command, t.HostCommand = over.Command, nil
	}
	if len(over.HostCommand) > 0 {
		t.HostCommand = over.HostCommand
	}
	t.Args = slices.Concat(t.Args, over.Args)
	t.Env = mergeVariables(t.Env, over.Env, over.Secrets)
	t.Secrets = mergeVariables(t.Secrets, over.Secrets, over.Env)
	t.Files = mergeBy(t.Files, over.Files, func(f File) string { return f.Path })
	t.Volumes = mergeBy(t.Volumes, over.Volumes, func(v Volume) string { return v.Name })
	t.Setup = mergeBy(t.Setup, over.Setup, func(c Container) string { return c.Name })
	t.Sidecars = mergeBy(t.Sidecars, over.Sidecars, func(c Container) string { return c.Name })
	t.CPU = cmp.Or(over.CPU, t.CPU)
	t.Memory = cmp.Or(over.Memory, t.Memory)
	t.Port = cmp.Or(over.Port, t.Port)
	t.Network = t.Network.merge(over.Network)
	return t
}

// mergeVariables lays over on base, dropping the names that moved to the other kind of variable.
func mergeVariables[V, Other any](base, over map[string]V, moved map[string]Other) map[string]V {
	merged := make(map[string]V, len(base)+len(over))
	maps.Copy(merged, base)
	for name := range moved {
		delete(merged, name)
	}
	maps.Copy(merged, over)
	return merged
}

func mergeBy[T any](base, over []T, key func(T) string) []T {
	merged := slices.Clone(base)
	for _, item := range over {
		if i := slices.IndexFunc(base, func(b T) bool { return key(b) == key(item) }); i >= 0 {
			merged[i] = item
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

// SecretValues returns every secret in t, for a backend to keep out of logs.
func (t Template) SecretValues() []string {
	var values []string
	add := func(secret registration.Secret) {
		if !secret.IsZero() {
			values = append(values, secret.Reveal())
		}
	}
	for _, secret := range t.Secrets {
		add(secret)
	}
	for _, file := range t.Files {
		add(file.Secret)
	}
	for _, container := range slices.Concat(t.Setup, t.Sidecars) {
		for _, secret := range container.Secrets {
			add(secret)
		}
	}
	return values
}
