package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

const chart = "deploy/chart"

var update = flag.Bool("update", false, "rewrite what is made from the chart, or for it")

func writeTemp(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func generated(t *testing.T, path, want string) {
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	assert.True(t, want == readText(t, path), "%s is out of date: run go test -run Chart -update", path) //nolint:testifylint // A diff would be long.
}

func needHelm(t *testing.T) {
	if os.Getenv("RUNNERKIT_TEST_HELM") != "1" {
		t.Skip("needs helm: set RUNNERKIT_TEST_HELM=1")
	}
}

func helm(t *testing.T, args ...string) string {
	var problems strings.Builder
	cmd := exec.CommandContext(t.Context(), "helm", args...)
	cmd.Stderr = &problems
	out, err := cmd.Output()
	require.NoError(t, err, "helm %s: %s", args, &problems)
	return string(out)
}

func TestTheChartsCopiesAreCurrent(t *testing.T) {
	generated(t, chart+"/files/alerts.yaml", readText(t, "../../runner/metrics/alerts.yaml"))
	generated(t, chart+"/files/hooks-role.yaml", readText(t, "../../providers/github/kubemode/role.yaml"))

	var values, schema map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(readText(t, chart+"/values.yaml")), &values))
	require.NoError(t, json.Unmarshal([]byte(readText(t, "runnerd.schema.json")), &schema))
	root := schemaOf(values, 0)
	root["$schema"], root["$defs"] = schema["$schema"], schema["$defs"]
	for _, key := range []string{"$schema", "$defs", "$id"} {
		delete(schema, key)
	}
	schema["required"] = []string{"pools"} // The chart gives the name.
	properties := root["properties"].(map[string]any)
	properties["config"] = map[string]any{"if": map[string]any{"type": []string{"string", "null"}}, "else": schema}
	properties["global"] = map[string]any{"type": "object"}
	text, err := json.Marshal(root)
	require.NoError(t, err)
	generated(t, chart+"/values.schema.json", string(text)+"\n")
}

// schemaOf takes each value's type from its default. The chart's own sections take no other keys.
func schemaOf(value any, depth int) map[string]any {
	switch value := value.(type) {
	case map[string]any:
		if _, isResources := value["limits"]; len(value) == 0 || isResources || depth > 1 {
			return map[string]any{"type": "object"}
		}
		properties := map[string]any{}
		for key, inner := range value {
			properties[key] = schemaOf(inner, depth+1)
		}
		return map[string]any{"type": "object", "additionalProperties": false, "properties": properties}
	case []any:
		return map[string]any{"type": "array"}
	case bool:
		return map[string]any{"type": "boolean"}
	case float64:
		return map[string]any{"type": "integer", "minimum": 0}
	default:
		return map[string]any{"type": "string"}
	}
}

func TestTheManifestsAreTheCharts(t *testing.T) {
	needHelm(t)
	text := helm(t, "template", "runnerd", chart, "--no-hooks", "--values", "deploy/manifests.values.yaml")
	text = regexp.MustCompile(`(?m)^(# Source: .*)?\n`).ReplaceAllString(text, "")
	generated(t, manifests, `# runnerd with two replicas, of which one leads, and its runners in the same namespace.
# Set the image and the URL below. docs/runnerd.md has the steps.
# Made from the chart and manifests.values.yaml.
`+strings.TrimPrefix(text, "---\n"))
}

func TestTheChartGrantsWhatTheConfigNeedsAndNoMore(t *testing.T) {
	needHelm(t)
	text := helm(t, "template", "runnerd", chart, "--namespace", "own", "--values", writeTemp(t, `
podMonitor: {enabled: true}
prometheusRule: {enabled: true}
config:
  pools:
    - name: jobs
      max: 1
      provider: {github: {url: "https://github.com/acme", tokenSecret: {name: hub, namespace: vault}}}
      backend: {kubernetes: {namespace: jobs, kubeMode: {}}}
    - name: cached
      max: 1
      provider: {github: {url: "https://github.com/other", tokenSecret: {name: hub}, network: {caConfigMap: {name: trust, key: ca}}}}
      backends: [{name: first, kubernetes: {namespace: cached, protectBusy: true}}]
      runner: {volumes: [{name: tools, path: /tools, cache: true}]}`))
	granted, kinds := map[string][]string{}, []string{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var object struct {
			rbacv1.Role
			Data map[string]string
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		if kinds = append(kinds, object.Kind); object.Kind == "ConfigMap" {
			_, err := config.Parse("runnerd.yaml", []byte(object.Data["runnerd.yaml"]))
			require.NoError(t, err)
		}
		for _, rule := range object.Rules {
			role := object.Namespace + "/" + object.Name
			granted[role] = append(granted[role], strings.Join(slices.Concat(rule.Resources, rule.ResourceNames), ":"))
		}
	}
	assert.Subset(t, kinds, []string{"PodMonitor", "PrometheusRule", "PodDisruptionBudget"})
	assert.Contains(t, granted["jobs/runnerd.own-jobs"], "pods/exec")
	delete(granted, "jobs/runnerd.own-jobs")
	assert.Equal(t, map[string][]string{
		"/runnerd":           {"leases", "configmaps"},
		"vault/runnerd.own":  {"secrets:hub"},
		"jobs/runnerd.own":   {"pods", "pods/log", "secrets", "events", "localsubjectaccessreviews"},
		"cached/runnerd.own": {"pods", "pods/log", "secrets", "events", "pods", "persistentvolumeclaims", "configmaps:trust"},
	}, granted)
}

func TestTheChartGrantsEachOptionalRightOfTheBackendOnlyForItsFeature(t *testing.T) {
	needHelm(t)
	granted := func(backend, runner string) []string {
		values := `config: {pools: [{name: a, max: 1, provider: {github: {url: "https://github.com/acme", tokenEnv: TOKEN}},
			backend: {kubernetes: {` + backend + `}}, runner: {` + runner + `}}]}`
		text := helm(t, "template", "runnerd", chart, "--show-only", "templates/rbac.yaml", "--values", writeTemp(t, values))
		return rights(byKind(t, text)["Role"].Rules)
	}
	plain := granted("", "volumes: [{name: scratch, path: /scratch}]")
	assert.Contains(t, plain, "events create")
	all := slices.Clone(plain)
	for _, feature := range []struct {
		backend, runner string
		adds            []string
	}{
		{backend: "protectBusy: true", adds: []string{"pods patch"}},
		{backend: "kubeMode: {}", adds: []string{"localsubjectaccessreviews create"}},
		{runner: "volumes: [{name: tools, path: /tools, cache: true}]", adds: []string{
			"persistentvolumeclaims create", "persistentvolumeclaims delete", "persistentvolumeclaims get", "persistentvolumeclaims list",
		}},
	} {
		assert.ElementsMatch(t, slices.Concat(plain, feature.adds), granted(feature.backend, feature.runner))
		all = append(all, feature.adds...)
	}
	forUninstall := []string{"persistentvolumeclaims list"}
	assert.ElementsMatch(t, slices.Concat(backendsRights(t), statesRights, forUninstall), all)
}

func TestAnImportedScaleSetLosesNoJobFromInstallToUninstall(t *testing.T) {
	needHelm(t)
	ns := kubetest.New(t)
	t.Parallel()
	ns.Restrict(t)
	github, url := startGitHub(t)
	registry := testbed.NewRegistry(t, testbed.RegistryConfig{})
	image := daemonImage(t, registry)
	ns.Must(t, http.MethodPost, "secrets", fmt.Sprintf("{metadata: {name: hub}, stringData: {github_token: %s}}", githubtest.DefaultToken), nil)
	values := func(name, image, command string, user int) string {
		return writeTemp(t, fmt.Sprintf(`{githubConfigUrl: "%s/acme", githubConfigSecret: hub, runnerScaleSetName: %s, maxRunners: 2,
			template: {spec: {securityContext: {runAsNonRoot: true, runAsUser: %d, seccompProfile: {type: RuntimeDefault}},
			containers: [{name: runner, image: %q, command: [%s],
			securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}}`, url, name, user, image, command))
	}
	linux, next := values("linux", image, programInImage+", stand-in, github", 65532), values("next", image, programInImage+", stand-in, github", 65532)
	if os.Getenv("RUNNERKIT_TEST_RUNNER") != "" {
		next = values("next", registry.Push(t, testbed.Name("actions-runner"), testbed.RunnerImage(t)), "/home/runner/run.sh", 1001)
	}
	deploy := func(file string, flags ...string) {
		imported, err := exec.Command(self(t), "import", "--namespace", ns.Name, file).Output()
		require.NoError(t, err)
		// This pool's claim is never bound, but is made, and has to go.
		imported = fmt.Appendf(imported, `  - {name: cached, min: 1, max: 1, provider: {github: {url: "%s/acme", tokenSecret: {name: hub}}},
     backend: {kubernetes: {}}, runner: {image: %q, volumes: [{name: tools, path: /tools, cache: true}]}}`, url, image)
		helm(t, append([]string{
			"upgrade", "--install", "runnerd", chart, "--namespace", ns.Name, "--wait", "--timeout", "2m", "--set-file", "config=" + writeTemp(t, string(imported)),
			"--set-string", imageValues(image),
		}, flags...)...)
	}

	deploy(linux)
	held := github.Queue(githubtest.Job{Labels: []string{"linux"}, Hold: true})[0]
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Running == 1 })

	eventually(t, func(t *assert.CollectT) {
		var claims corev1.PersistentVolumeClaimList
		require.NoError(t, ns.Do(http.MethodGet, "persistentvolumeclaims", "", &claims))
		assert.Len(t, claims.Items, 1)
	})

	// The pods are replaced, and the pool is dropped while it has a job.
	deploy(next, "--set-string", "podAnnotations.round=2")
	github.Queue(githubtest.Job{Labels: []string{"next"}, Steps: []string{"true"}})
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Done == 1 })

	uninstall := exec.CommandContext(t.Context(), "helm", "uninstall", "runnerd", "--namespace", ns.Name, "--timeout", "2m")
	out := &output{}
	uninstall.Stdout, uninstall.Stderr = out, out
	require.NoError(t, uninstall.Start())
	eventually(t, func(t *assert.CollectT) {
		var hooks corev1.PodList
		require.NoError(t, ns.Do(http.MethodGet, "pods?labelSelector=job-name&fieldSelector=status.phase=Running", "", &hooks))
		assert.NotEmpty(t, hooks.Items)
	})
	github.Finish(held)
	require.NoError(t, uninstall.Wait(), "%s", out)

	assert.Equal(t, "success", github.Job(held).Conclusion)
	assert.Zero(t, github.Record().Killed)
	assert.Empty(t, github.Record().Runners)
	awaitOnly(t, ns, "hub")
}

func TestTheChartKeepsTheHistoryOnAClaim(t *testing.T) {
	needHelm(t)
	ns := kubetest.New(t)
	t.Parallel()
	github, url := startGitHub(t)
	image := daemonImage(t, testbed.NewRegistry(t, testbed.RegistryConfig{}))
	ns.Must(t, http.MethodPost, "secrets", fmt.Sprintf("{metadata: {name: own}, stringData: {api-token: %s, github_token: %s}}", apiToken, githubtest.DefaultToken), nil)
	ns.Must(t, http.MethodPost, "persistentvolumeclaims", `{metadata: {name: history},
		spec: {storageClassName: `+*ns.StorageClass(t)+`, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, nil)
	helm(t, "install", "runnerd", chart, "--namespace", ns.Name, "--set-string", imageValues(image), "--values", writeTemp(t, fmt.Sprintf(`{
		replicas: 1, existingClaim: history, existingSecret: own, config: {pools: [{name: linux, max: 1, idleTimeout: 1s, backend: {kubernetes: {}},
		provider: {github: {url: "%s/acme", tokenSecret: {name: own}}}, runner: {image: %q, command: [%s, stand-in, github]}}]}}`, url, image, programInImage)))
	awaitJob := func(pod corev1.Pod) (out string) {
		eventually(t, func(c *assert.CollectT) {
			out, _ = askPod(t, pod, "jobs", "--csv")
			assert.Contains(c, out, "succeeded")
		})
		return out
	}
	github.Queue(githubtest.Job{Labels: []string{"linux"}})
	first := awaitDaemons(t, ns, 1)[0]
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Done == 1 })
	awaitJob(first)
	// With the runner gone, only the history knows of its job.
	eventually(t, func(t *assert.CollectT) {
		objects, err := ns.Objects()
		assert.NoError(t, err)
		assert.NotContains(t, strings.Join(objects, " "), "/linux-")
	})
	before := awaitJob(first)

	ns.Must(t, http.MethodDelete, "pods/"+first.Name, "", nil)
	assert.Equal(t, before, awaitJob(awaitDaemons(t, ns, 1, first)[0]))
}

func imageValues(image string) string {
	colon := strings.LastIndex(image, ":")
	return "image.repository=" + image[:colon] + ",image.tag=" + image[colon+1:]
}
