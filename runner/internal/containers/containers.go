// Package containers holds what a template means on every backend that runs
// containers, so that one pool runs unchanged on any of them.
package containers

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// RunnerName is the name of the container that runs the runner itself.
	RunnerName = "runner"
	// FilesDir holds the files that have a relative path.
	FilesDir = "/runnerkit/files"

	defaultReadyTimeout = 2 * time.Minute
)

// Role says when a container runs.
type Role string

// The roles, in the order in which they start.
const (
	RoleSetup   Role = "setup"
	RoleSidecar Role = "sidecar"
	RoleRunner  Role = "runner"
)

// Container is one container of an instance, with every default filled in. Its
// Env includes the backend's variables and those that name its files.
type Container struct {
	runner.Container
	Role Role
	// Files are those that the container gets, with absolute paths.
	Files []runner.File
}

// Of returns the containers of spec in the order in which they start: setup
// containers, sidecars, and last the runner.
func Of(spec runner.Spec) []Container {
	var all []Container
	for _, c := range spec.Setup {
		all = append(all, complete(spec, c, RoleSetup))
	}
	for _, c := range spec.Sidecars {
		all = append(all, complete(spec, c, RoleSidecar))
	}
	main := runner.Container{
		Name: RunnerName, Command: spec.Command, Args: spec.Args,
		Env: spec.Env, Secrets: spec.Secrets, CPU: spec.CPU, Memory: spec.Memory,
	}
	for _, volume := range spec.Volumes {
		if volume.Path != "" {
			main.Mounts = append(main.Mounts, runner.Mount{Volume: volume.Name, Path: volume.Path})
		}
	}
	return append(all, complete(spec, main, RoleRunner))
}

func complete(spec runner.Spec, c runner.Container, role Role) Container {
	c.Image = cmp.Or(c.Image, spec.Image)
	c.ReadyTimeout = cmp.Or(c.ReadyTimeout, defaultReadyTimeout)
	env := map[string]string{}
	var files []runner.File
	for _, file := range spec.Files {
		if role != RoleRunner && !file.Shared {
			continue
		}
		if !path.IsAbs(file.Path) {
			file.Path = path.Join(FilesDir, file.Path)
		}
		for _, name := range file.PathEnv {
			if _, own := c.Secrets[name]; !own {
				env[name] = file.Path
			}
		}
		files = append(files, file)
	}
	maps.Copy(env, c.Env)
	env[runner.EnvName], env[runner.EnvFiles] = spec.Name, FilesDir
	if spec.Port != 0 {
		env[runner.EnvPort] = strconv.Itoa(spec.Port)
	}
	c.Env = env
	return Container{Container: c, Role: role, Files: files}
}

// Validate records in mistakes what no container backend can run.
func Validate(t runner.Template, mistakes *fields.List) {
	if t.Image == "" {
		mistakes.Addf("Image", "is empty: name the image to run")
	}
	for i, volume := range t.Volumes {
		if volume.Path != "" && (!path.IsAbs(volume.Path) || path.Clean(volume.Path) == "/") {
			mistakes.Addf(fmt.Sprintf("Volumes[%d].Path", i), "is %q: give an absolute path below /", volume.Path)
		}
	}
}

// Fields returns the path of each container that [Of] gives for t, as a prefix
// for the names of its fields. The runner's is empty.
func Fields(t runner.Template) []string {
	var setup, sidecars []string
	for i := range t.Setup {
		setup = append(setup, fmt.Sprintf("Setup[%d].", i))
	}
	for i := range t.Sidecars {
		sidecars = append(sidecars, fmt.Sprintf("Sidecars[%d].", i))
	}
	return slices.Concat(setup, sidecars, []string{""})
}
