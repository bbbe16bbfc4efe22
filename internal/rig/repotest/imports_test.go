package repotest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// core is what a small program is made of.
var core = []string{"./runner", "./scaling", "./registration/...", "./runner/backends/process", "./providers/direct", "./providers/fake"}

const modulePath = "{{with .Module}}{{.Path}}{{end}}"

func listDeps(t *testing.T, format string, args ...string) []string {
	return goTool(t, append([]string{"list", "-deps", "-f", format}, args...)...)
}

func TestTheCoreLinksNoVendorsClient(t *testing.T) {
	modules := listDeps(t, modulePath, core...)
	slices.Sort(modules)
	assert.Equal(t, []string{"github.com/cenkalti/backoff/v4", module, "golang.org/x/sync", "golang.org/x/sys"}, slices.Compact(modules))
}

// "go mod tidy" also records what the tests of each imported package import.
func TestTheCorePutsNoEnginesClientInAUsersGoSum(t *testing.T) {
	imported := listDeps(t, "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", core...)
	modules := listDeps(t, modulePath, append([]string{"-test"}, imported...)...)
	require.Contains(t, modules, "github.com/stretchr/testify")
	slices.Sort(modules)
	for _, path := range slices.Compact(modules) {
		assert.NotRegexp(t, `k8s\.io|docker|moby|containerd`, path)
	}
}

// OpenTelemetry's exporter links gRPC even to speak HTTP, so the daemon does.
func TestNoLibraryPackageLinksGRPC(t *testing.T) {
	assert.NotContains(t, goTool(t, "list", "-deps", "./runner/...", "./providers/...", "./scaling/...", "./registration/..."), "google.golang.org/grpc")
}

func TestImportsPointOneWay(t *testing.T) {
	// A preset joins a provider to a backend, and so knows both.
	presets := []string{"providers/github/kubemode", "providers/direct/tfrunner"}
	forbidden := map[string][]string{
		"scaling":              {"runner", "registration", "providers", "examples"},
		"registration":         {"runner", "scaling", "providers", "examples"},
		"runner":               {"providers", "examples"},
		"runner/backends":      {"runner/dashboard", "runner/metrics", "runner/tracing"},
		"providers":            {"runner/backends", "runner/dashboard", "runner/metrics", "runner/tracing", "examples"},
		"runner/internal/plan": {"runner", "providers", "examples"},
		"providers/github":     {"providers/terraform", "providers/scalr", "providers/direct"},
		"providers/terraform":  {"providers/scalr", "providers/github", "providers/direct"},
		"providers/scalr":      {"providers/terraform", "providers/github", "providers/direct"},
	}
	within := func(path, dir string) bool { return strings.HasPrefix(path+"/", module+"/"+dir+"/") }

	lines := goTool(t, "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	require.NotEmpty(t, lines)
	for _, line := range lines {
		pkg, deps, _ := strings.Cut(line, " ")
		if slices.ContainsFunc(presets, func(preset string) bool { return within(pkg, preset) }) {
			continue
		}
		for dep := range strings.FieldsSeq(deps) {
			assert.False(t, pkg == module+"/runner" && within(dep, "runner") && !within(dep, "runner/internal"), "%s imports %s", pkg, dep)
			for dir, above := range forbidden {
				if within(pkg, dir) && slices.ContainsFunc(above, func(other string) bool { return within(dep, other) }) {
					t.Errorf("%s imports %s", pkg, dep)
				}
			}
		}
	}
}
