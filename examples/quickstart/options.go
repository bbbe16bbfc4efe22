package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

type options struct {
	backend, image, namespace string
	max                       int
	commands                  []string
}

// parseOptions reads the command line, and explains any mistake on stderr.
func parseOptions(args []string, stderr io.Writer) (options, error) {
	var opts options
	flags := flag.NewFlagSet("quickstart", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&opts.backend, "backend", "process", "where runners run: process, docker (DOCKER_HOST) or kubernetes (KUBECONFIG)")
	flags.StringVar(&opts.image, "image", "", "an image that has sh, for docker and kubernetes")
	flags.StringVar(&opts.namespace, "namespace", "", "the namespace, for kubernetes (default: the current context's)")
	flags.IntVar(&opts.max, "max", 3, "the most runners at once")
	flags.Usage = func() {
		fmt.Fprintln(stderr, "Usage: quickstart [flags] ['shell command' ...]")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	opts.commands = flags.Args()
	err := opts.validate()
	if err != nil {
		fmt.Fprintln(stderr, "quickstart:", err)
	}
	return opts, err
}

func (o options) validate() error {
	switch {
	case o.backend != "process" && o.backend != "docker" && o.backend != "kubernetes":
		return fmt.Errorf("--backend is %q: give process, docker or kubernetes", o.backend)
	case o.backend != "process" && o.image == "":
		return fmt.Errorf("--backend %s needs --image, such as busybox", o.backend)
	case o.backend == "process" && o.image != "":
		return errors.New("--image needs --backend docker or --backend kubernetes")
	case o.max < 1:
		return fmt.Errorf("--max is %d: give at least 1", o.max)
	}
	for _, command := range o.commands {
		if len(command) > 1 && command[0] == '-' {
			return fmt.Errorf("%q is no command: put flags before the commands", command)
		}
	}
	return nil
}

// newBackend returns the chosen backend, and a function to call when it is no longer used.
func (o options) newBackend() (runner.Backend, func(), error) {
	switch o.backend {
	case "docker":
		backend, err := docker.New(docker.Config{})
		return backend, func() { _ = backend.Close() }, err
	case "kubernetes":
		backend, err := kubernetes.New(kubernetes.Config{Namespace: o.namespace})
		return backend, func() {}, err
	}
	dir, err := os.MkdirTemp("", "quickstart-")
	if err != nil {
		return nil, nil, err
	}
	backend, err := process.New(process.Config{Dir: dir})
	if err != nil {
		return nil, nil, errors.Join(err, os.Remove(dir))
	}
	return backend, func() { _ = os.RemoveAll(dir) }, nil
}
