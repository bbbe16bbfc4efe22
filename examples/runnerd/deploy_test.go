package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

const (
	manifests      = "deploy/kubernetes.yaml"
	programInImage = "/usr/local/bin/runnerd"
)

// manifest is what the tests read of any of the shipped objects.
type manifest struct {
	Kind  string
	Data  map[string]string
	Rules []rbacv1.PolicyRule
}

// byKind returns the first object of each kind.
func byKind(t *testing.T, objects string) map[string]manifest {
	found := map[string]manifest{}
	for text := range strings.SplitSeq(objects, "\n---\n") {
		var m manifest
		require.NoError(t, yaml.Unmarshal([]byte(text), &m))
		if _, seen := found[m.Kind]; !seen {
			found[m.Kind] = m
		}
	}
	return found
}

func backendsRights(t *testing.T) []string { return rights(byKind(t, kubernetes.Role())["Role"].Rules) }

var statesRights = []string{"configmaps create", "configmaps get", "configmaps update"}

func TestTheManifestsHoldAValidConfigAndNoRightBeyondTheBackends(t *testing.T) {
	shipped := byKind(t, readText(t, manifests))
	require.NotEmpty(t, shipped["Role"].Rules)
	assert.Subset(t, append(backendsRights(t), statesRights...), rights(shipped["Role"].Rules))
	_, err := config.Parse("runnerd.yaml", []byte(shipped["ConfigMap"].Data["runnerd.yaml"]))
	assert.NoError(t, err)
}

func rights(rules []rbacv1.PolicyRule) (all []string) {
	for _, rule := range rules {
		for _, verb := range rule.Verbs {
			all = append(all, strings.Join(rule.Resources, ",")+" "+verb)
		}
	}
	return all
}

func startGitHub(t *testing.T) (*githubtest.Server, string) {
	server := githubtest.NewServer(githubtest.Config{})
	url := testbed.Serve(t, server)
	t.Cleanup(server.Close)
	return server, url
}

// daemonImage returns an image of runnerd, which can also be a stand-in runner.
func daemonImage(t *testing.T, registry *testbed.Registry) string {
	return registry.Push(t, testbed.Name("runnerd"), testbed.Image{
		Entrypoint: []string{programInImage}, User: "65532:65532", Files: map[string][]byte{programInImage: testbed.Program(t, ".")},
	})
}

// prepareManifests does what comes before kubectl apply, and returns the manifests with a fake GitHub in them.
func prepareManifests(t *testing.T, ns *kubetest.Namespace) (*githubtest.Server, string) {
	github, url := startGitHub(t)
	image := daemonImage(t, testbed.NewRegistry(t, testbed.RegistryConfig{}))
	ns.Must(t, http.MethodPost, "secrets",
		fmt.Sprintf("{metadata: {name: runnerd}, stringData: {api-token: %s, github-token: %s}}", apiToken, githubtest.DefaultToken), nil)
	return github, strings.NewReplacer("registry.example/runnerd:latest", image, "https://github.com", url,
		"max: 20\n", "max: 20\n        idleTimeout: 1s\n", // As in briskPool.
		"cpu: 1, memory: 2Gi", fmt.Sprintf("cpu: 10m, image: %q, command: [%s, stand-in, github]", image, programInImage)).Replace(readText(t, manifests))
}

// awaitDaemons waits until the namespace has just so many pods of runnerd, all ready and none of them among old.
func awaitDaemons(t *testing.T, ns *kubetest.Namespace, n int, old ...corev1.Pod) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		var list corev1.PodList
		require.NoError(t, ns.Do(http.MethodGet, "pods?labelSelector=app.kubernetes.io/name=runnerd", "", &list))
		require.Len(t, list.Items, n)
		for _, pod := range list.Items {
			require.False(t, slices.ContainsFunc(old, func(o corev1.Pod) bool { return o.UID == pod.UID }), "%s is still there", pod.Name)
			require.True(t, len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready, "%s is not ready", pod.Name)
		}
		pods = list.Items
	})
	return pods
}

// askPod runs a command against the daemon in a pod, and returns its output.
func askPod(t *testing.T, pod corev1.Pod, args ...string) (string, error) {
	cmd, out := spawn(t, []string{"RUNNERD_TOKEN=" + apiToken}, append(args, "--addr", pod.Status.PodIP+":8080")...)
	err := cmd.Wait()
	return out.String(), err
}

// awaitOnly waits until the namespace has no pod, Secret, ConfigMap, claim or Lease but the named ones and the cluster's own.
func awaitOnly(t *testing.T, ns *kubetest.Namespace, names ...string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		var left []string
		for _, path := range []string{"pods", "secrets", "configmaps", "persistentvolumeclaims", "/apis/coordination.k8s.io/v1/namespaces/" + ns.Name + "/leases"} {
			var list metav1.PartialObjectMetadataList
			require.NoError(t, ns.Do(http.MethodGet, path, "", &list))
			for _, item := range list.Items {
				left = append(left, item.Name)
			}
		}
		assert.ElementsMatch(t, append([]string{"kube-root-ca.crt"}, names...), left)
	})
}

func TestTheManifestsLoseNoJobToAFullQuotaOrABareDelete(t *testing.T) {
	ns := kubetest.New(t)
	t.Parallel()
	ns.Must(t, http.MethodPost, "limitranges", `{metadata: {name: defaults}, spec: {limits: [{type: Container, default: {cpu: 5m, memory: 256Mi}}]}}`, nil)
	// There is room for the two daemons and one runner.
	ns.Must(t, http.MethodPost, "resourcequotas", `{metadata: {name: quota}, spec: {hard: {limits.cpu: 2, limits.memory: 2Gi}}}`, nil)
	github, text := prepareManifests(t, ns)
	objects := ns.Apply(t, text)
	first := awaitDaemons(t, ns, 2)
	held := github.Queue(githubtest.Job{Labels: []string{"linux"}, Hold: true})[0]
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Running == 1 })
	github.Queue(githubtest.Job{Labels: []string{"linux"}})
	eventually(t, func(c *assert.CollectT) {
		out, _ := askPod(t, first[0], "why", "linux")
		assert.Contains(c, out, "exceeded quota")
	})

	ns.Must(t, http.MethodPatch, "/apis/apps/v1/namespaces/"+ns.Name+"/deployments/runnerd", "spec: {template: {metadata: {annotations: {round: two}}}}", nil)
	awaitDaemons(t, ns, 2, first...)

	remove := func() {
		for _, object := range objects {
			ns.Must(t, http.MethodDelete, object, "", nil)
		}
		awaitDaemons(t, ns, 0)
	}
	remove()
	assert.Equal(t, 1, github.Record().Running, "the job outlives the daemons")
	github.Finish(held)

	// The manual's way to clear what a bare delete has left.
	ns.Apply(t, text)
	last := awaitDaemons(t, ns, 2)
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Done == 2 })
	out, err := askPod(t, last[0], "uninstall")
	require.NoError(t, err, out)
	remove()
	awaitOnly(t, ns, "runnerd")
	assert.Zero(t, github.Record().Killed)
	assert.Empty(t, github.Record().Runners)
}

func TestOnKubernetesAJobOutlivesTheLeadersPod(t *testing.T) {
	ns := kubetest.New(t)
	t.Parallel()
	github, text := prepareManifests(t, ns)
	ns.Apply(t, text)
	awaitDaemons(t, ns, 2)
	leader := func(t require.TestingT) string {
		var leases coordinationv1.LeaseList
		require.NoError(t, ns.Do(http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/"+ns.Name+"/leases", "", &leases))
		require.Len(t, leases.Items, 1)
		require.NotEmpty(t, leases.Items[0].Spec.HolderIdentity)
		pod, _, _ := strings.Cut(*leases.Items[0].Spec.HolderIdentity, "_")
		return pod
	}

	job := github.Queue(githubtest.Job{Labels: []string{"linux"}, Hold: true})[0]
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Running == 1 })
	first := leader(t)
	ns.Must(t, http.MethodDelete, "pods/"+first, "", nil)
	eventually(t, func(t *assert.CollectT) { assert.NotEqual(t, first, leader(t)) })
	github.Finish(job)
	github.Queue(githubtest.Job{Labels: []string{"linux"}})
	awaitGitHub(t, github, func(r githubtest.Record) bool { return r.Done == 2 && len(r.Runners) == 0 })

	assert.Zero(t, github.Record().Killed)
	eventually(t, func(t *assert.CollectT) {
		objects, err := ns.Objects()
		assert.NoError(t, err)
		assert.NotContains(t, strings.Join(objects, " "), "/linux-")
	})
	var pods corev1.PodList
	ns.Must(t, http.MethodGet, "pods", "", &pods)
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			assert.Zero(t, container.RestartCount, pod.Name)
		}
	}
}

func TestOnKubernetesDoctorNamesAnInvalidTemplateAndTheWrongImage(t *testing.T) {
	ns := kubetest.New(t)
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, testbed.Name("controller"), testbed.Image{
		Entrypoint: []string{"sh", "-c", `echo "unknown flag: $0" >&2; exit 2`},
	})
	cluster := fmt.Sprintf("kubeconfig: %q", filepath.ToSlash(ns.Kubeconfig(t)))
	s := newSite(t, `
  - name: linux
    max: 5
    provider: {github: {url: "$GITHUB/acme", tokenFile: github-token}}
    backend:
      kubernetes:
        `+cluster+`
        podTemplate: {spec: {containers: [{name: runner, volumeMounts: [{name: undefined, mountPath: /data}]}]}}
  - name: tofu
    max: 5
    provider: {direct: {lease: {tfRunner: true}}}
    backend: {kubernetes: {`+cluster+`, podTemplate: {spec: {serviceAccountName: default}}}}
    runner: {image: "`+image+`"}`+withToken)

	// In this process, the backends' idle connections would outlive the test.
	doctor, printed := spawn(t, nil, "doctor", "--config", s.path)
	require.EqualError(t, doctor.Wait(), "exit status 1", "%s", printed)
	out := printed.String()
	assert.Regexp(t, `✗ linux: .*\n.*invalid_spec.*(\n  .*)*undefined`, out)
	assert.Regexp(t, `(?s)✗ tofu: a trial runner.*bad_command.*`+image+`.*\| unknown flag: --grpc-port`, out)
	ns.AwaitEmpty(t)
	s.assertClean()
}
