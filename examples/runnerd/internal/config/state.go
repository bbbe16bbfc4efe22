package config

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/kube"
)

// StateDirectory returns stateDir, or else its default.
func (f *File) StateDirectory() (string, error) {
	if f.StateDir != "" {
		return string(f.StateDir), nil
	}
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		return dirs[0], nil
	}
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("the user has no home directory")
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "runnerd", strings.ReplaceAll(url.PathEscape(f.Name), "..", "%2E%2E")), nil
}

// Client returns a client of c's namespace.
func (c Cluster) Client() *kube.Client {
	return kube.NewClient(kube.Cluster{Namespace: c.Namespace, Kubeconfig: string(c.Kubeconfig), Context: c.Context})
}
