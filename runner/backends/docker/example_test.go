package docker_test

import (
	"context"
	"fmt"

	"github.com/moby/moby/api/types/container"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func ExampleNew() {
	backend, err := docker.New(docker.Config{
		Host:       "tcp://build.example:2376",
		CertDir:    "/etc/runnerd/docker",
		Registries: []docker.Registry{{Host: "ghcr.io", Username: "acme-ci", Password: registration.FromEnv("GHCR_TOKEN")}},
		HostConfig: &container.HostConfig{NetworkMode: "ci", CapDrop: []string{"NET_RAW"}},
		Customize: func(_ context.Context, spec runner.Spec, c *docker.Container) error {
			c.Config.Labels = map[string]string{"team": spec.Labels.Metadata["team"]}
			return nil
		},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer backend.Close()
	fmt.Println(backend.Describe().Kind, "at", backend.Describe().Location)
	// Output: docker at tcp://build.example:2376
}

func ExampleNew_mistakes() {
	_, err := docker.New(docker.Config{Host: "unix:///var/run/docker.sock", Platform: "arm64", PullPolicy: "always"})
	fmt.Println(err)
	// Output:
	// Platform: is "arm64": write it like linux/amd64 or linux/arm/v7
	// PullPolicy: is "always": use IfNotPresent, Always or Never
}
