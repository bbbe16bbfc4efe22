package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// manifest is what the tests read of any of the shipped objects.
type manifest struct {
	APIVersion, Kind string
	Data             map[string]string
	Rules            []rbacv1.PolicyRule
	text             string
}

// readManifests takes pairs of a text in the file and its replacement.
func readManifests(t *testing.T, changes ...string) (manifests []manifest) {
	data, err := os.ReadFile("deploy/kubernetes.yaml")
	require.NoError(t, err)
	for text := range strings.SplitSeq(strings.NewReplacer(changes...).Replace(string(data)), "\n---\n") {
		m := manifest{text: text}
		require.NoError(t, yaml.Unmarshal([]byte(text), &m))
		manifests = append(manifests, m)
	}
	return manifests
}

func TestTheManifestsHoldAValidConfigAndNoRightBeyondTheBackends(t *testing.T) {
	var backend rbacv1.Role
	require.NoError(t, yaml.Unmarshal([]byte(kubernetes.Role()), &backend))
	byKind := map[string]manifest{}
	for _, m := range readManifests(t) {
		byKind[m.Kind] = m
	}
	require.NotEmpty(t, byKind["Role"].Rules)
	forState := []string{"configmaps create", "configmaps get", "configmaps update"}
	assert.Subset(t, append(rights(backend.Rules), forState...), rights(byKind["Role"].Rules))
	_, err := config.Parse("runnerd.yaml", []byte(byKind["ConfigMap"].Data["runnerd.yaml"]))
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

func TestOnKubernetesAJobOutlivesTheLeadersPod(t *testing.T) {
	ns := kubetest.New(t)
	t.Parallel()
	const program = "/usr/local/bin/runnerd"
	github, url := startGitHub(t)
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, testbed.Name("runnerd"), testbed.Image{
		Entrypoint: []string{program}, User: "65532:65532", Files: map[string][]byte{program: testbed.Program(t, ".")},
	})
	ns.Must(t, http.MethodPost, "secrets",
		fmt.Sprintf("{metadata: {name: runnerd}, stringData: {api-token: %s, github-token: %s}}", apiToken, githubtest.DefaultToken), nil)
	for _, m := range readManifests(t, "registry.example/runnerd:latest", image, "https://github.com", url,
		"cpu: 1, memory: 2Gi", fmt.Sprintf("image: %q, command: [%s, stand-in, github]", image, program)) {
		group := "/apis/" + m.APIVersion
		if m.APIVersion == "v1" {
			group = "/api/v1"
		}
		ns.Must(t, http.MethodPost, group+"/namespaces/"+ns.Name+"/"+strings.ToLower(m.Kind)+"s?fieldValidation=Strict", m.text, nil)
	}
	eventually(t, func(t *assert.CollectT) {
		var deployment struct{ Status struct{ ReadyReplicas int } }
		assert.NoError(t, ns.Do(http.MethodGet, "/apis/apps/v1/namespaces/"+ns.Name+"/deployments/runnerd", "", &deployment))
		assert.Equal(t, 2, deployment.Status.ReadyReplicas)
	})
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
