package github

import "github.com/runnerkit/runnerkit/runner"

// DefaultImage is GitHub's own runner image. GitHub stops serving a version 30
// days after the next, so a pool that pins one must be updated as often.
const DefaultImage = "ghcr.io/actions/actions-runner:latest"

const (
	// envConfig is used in place of --jitconfig, which process lists would show.
	envConfig = "ACTIONS_RUNNER_INPUT_JITCONFIG"
	imageHome = "/home/runner"
)

func defaultTemplate(network runner.Network) runner.Template {
	return runner.Template{
		Image:       DefaultImage,
		Command:     []string{imageHome + "/run.sh"},
		HostCommand: []string{"./run.sh"},
		Env: map[string]string{
			// Otherwise run.sh passes no signal on, and orphans the listener.
			"RUNNER_MANUALLY_TRAP_SIG": "1",
			// Otherwise nothing tells a worker that died from a job that failed. The official image sets it too.
			"ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT": "1",
			// Otherwise an outdated runner exits 0, as it always does before 2.333.0.
			"ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE": "1",
		},
		Network: network,
	}
}

// DockerInDocker returns a template that gives each runner a Docker daemon of
// its own, on the Docker and Kubernetes backends. The runner starts only once
// the daemon answers. The daemon is privileged, so a job can take over its host.
//
// The daemon is the only sidecar: change its Image or Args there. Lay other
// settings over the result with [runner.Template.Merge].
func DockerInDocker() runner.Template {
	const (
		socket = "unix:///var/run/docker.sock"
		// The daemon resolves a job's bind mounts in its own file system, so these
		// must be at the same paths as in the runner.
		work      = imageHome + "/_work"
		externals = imageHome + "/externals"
	)
	return runner.Template{
		Env: map[string]string{"DOCKER_HOST": socket},
		Volumes: []runner.Volume{
			{Name: "docker-socket", Path: "/var/run"},
			{Name: "work", Path: work},
			{Name: "externals"},
		},
		Setup: []runner.Container{{
			Name:    "copy-externals",
			Command: []string{"cp", "-r", externals + "/.", "/mnt/externals/"},
			Mounts:  []runner.Mount{{Volume: "externals", Path: "/mnt/externals"}},
		}},
		Sidecars: []runner.Container{{
			Name:  "docker",
			Image: "docker:dind",
			// 123 is the group "docker" of the runner image.
			Args:       []string{"dockerd", "--host=" + socket, "--group=123"},
			Privileged: true,
			Ready:      []string{"docker", "--host=" + socket, "info"},
			Mounts: []runner.Mount{
				{Volume: "docker-socket", Path: "/var/run"},
				{Volume: "work", Path: work},
				{Volume: "externals", Path: externals},
			},
		}},
	}
}
