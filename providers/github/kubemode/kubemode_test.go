package kubemode_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github/kubemode"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience, poll = 2 * time.Minute, 200 * time.Millisecond

func TestNewNamesEveryMistake(t *testing.T) {
	mistakes := func(config kubemode.Config) (paths []string) {
		_, err := kubemode.New(config)
		require.ErrorIs(t, err, runner.ErrInvalid)
		for _, mistake := range fields.Split(err) {
			paths = append(paths, mistake.Field)
		}
		return paths
	}
	const pod = "Backend.PodTemplate.spec."
	assert.Equal(t, []string{pod + "serviceAccountName", pod + "automountServiceAccountToken", pod + "volumes", "Backend.Namespace"},
		mistakes(kubemode.Config{Backend: kubernetes.Config{Namespace: "No", PodTemplate: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false), Volumes: []corev1.Volume{{Name: "work"}},
		}}}}))
	assert.Contains(t, mistakes(kubemode.Config{NoVolume: true, WorkClaim: corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")}}), "WorkClaim")

	var config kubemode.Config
	config.Backend.PodTemplate.Spec.ServiceAccountName = "runner"
	config.JobPodTemplate.Labels = map[string]string{"runner-pod": strings.Repeat("x", 200<<10)}
	config.JobPodTemplate.Spec.Containers = []corev1.Container{{Name: "job"}, {Name: "$job", Image: "other"}, {Name: "$db"}}
	assert.Equal(t, []string{
		"JobPodTemplate.metadata.labels", "JobPodTemplate.spec.containers[0].name", "JobPodTemplate.spec.containers[1].image", "JobPodTemplate",
	}, mistakes(config))
}

func TestNewLeavesItsConfigUnchanged(t *testing.T) {
	var config kubemode.Config
	config.Backend.PodTemplate.Spec = corev1.PodSpec{ServiceAccountName: "runner", Containers: []corev1.Container{{Name: "runner"}}}
	before := config.Backend.PodTemplate.DeepCopy()
	_, err := kubemode.New(config)
	require.NoError(t, err)
	assert.Equal(t, *before, config.Backend.PodTemplate)
}

// cluster is a namespace with an account, named runner, that has the hooks' Role.
type cluster struct {
	*kubetest.Namespace
	t     *testing.T
	image string
}

func newCluster(t *testing.T) cluster {
	t.Parallel()
	c := cluster{Namespace: kubetest.New(t), t: t}
	c.image = testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "busybox", testbed.Image{})
	role, err := os.ReadFile("role.yaml")
	require.NoError(t, err)
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + c.Name
	c.Must(t, http.MethodPost, "serviceaccounts", "metadata: {name: runner}", nil)
	c.Must(t, http.MethodPost, rbac+"/roles", string(role), nil)
	c.Must(t, http.MethodPost, rbac+"/rolebindings",
		"{metadata: {name: hooks}, roleRef: {kind: Role, name: runnerkit-hooks}, subjects: [{kind: ServiceAccount, name: runner}]}", nil)
	return c
}

func (c cluster) config() kubemode.Config {
	config := kubemode.Config{Backend: c.Config()}
	config.Backend.PodTemplate.Spec.ServiceAccountName = "runner"
	return config
}

// start runs a script as a runner that then lives on, and returns the script's output.
func (c cluster) start(config kubemode.Config, script string) (*kubernetes.Backend, runner.Ref, string) {
	backend, err := kubemode.New(config)
	require.NoError(c.t, err)
	owner := runner.Owner{Manager: c.Name, Pool: "pool"}
	ref := runner.Ref{Owner: owner, Name: owner.NewName()}
	_, err = backend.Start(c.t.Context(), runner.Spec{Ref: ref, Template: runner.Template{
		Image: c.image, Command: []string{"sh", "-c", script + "; echo END; sleep 600"}, Env: map[string]string{"no_proxy": "localhost"},
	}})
	require.NoError(c.t, err)
	var output []byte
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		log, err := backend.Describe().Logs.Log(c.t.Context(), ref, runner.LogOptions{})
		require.NoError(t, err)
		defer log.Close()
		output, _ = io.ReadAll(log)
		assert.Contains(t, string(output), "END")
	}, patience, poll)
	return backend, ref, string(output)
}

func TestWhatTheHooksLeaveGoesWithTheRunner(t *testing.T) {
	c := newCluster(t)
	config := c.config()
	config.WorkClaim.StorageClassName = c.StorageClass(t)
	config.Backend.PodTemplate.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1001)), RunAsGroup: new(int64(1001))}
	backend, ref, output := c.start(config, "env; ls /var/run/secrets/kubernetes.io/serviceaccount; touch /home/runner/_work/checkout")
	for _, line := range []string{
		"ACTIONS_RUNNER_CONTAINER_HOOKS=/home/runner/k8s/index.js", "ACTIONS_RUNNER_POD_NAME=" + ref.Name,
		"ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER=true", "token",
	} {
		assert.Contains(t, output, line+"\n")
	}

	assert.Regexp(t, `no_proxy=localhost,[\d.:a-f]+,kubernetes.default.svc\n`, output, "the API server is reached past a proxy")

	// The test makes what the hooks would. The job's pod is ready once it sees the runner's file.
	c.Must(t, http.MethodPost, "pods", fmt.Sprintf(`{metadata: {name: %[1]s-workflow, labels: {runner-pod: %[1]s}}, spec: {
		volumes: [{name: work, persistentVolumeClaim: {claimName: %[1]s-work}}],
		containers: [{name: job, image: %[2]q, command: [sleep, "600"], volumeMounts: [{name: work, mountPath: /__w}],
			readinessProbe: {exec: {command: [ls, /__w/checkout]}, periodSeconds: 1, timeoutSeconds: 10}}]}}`, ref.Name, c.image), nil)
	c.Must(t, http.MethodPost, "secrets", fmt.Sprintf("metadata: {name: %[1]s-secret-1, labels: {runner-pod: %[1]s}}", ref.Name), nil)
	c.Must(t, http.MethodPost, "secrets", "metadata: {name: foreign, labels: {runner-pod: another}}", nil)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var pod corev1.Pod
		require.NoError(t, c.Do(http.MethodGet, "pods/"+ref.Name+"-workflow", "", &pod))
		require.NotEmpty(t, pod.Status.ContainerStatuses)
		assert.True(t, pod.Status.ContainerStatuses[0].Ready)
	}, patience, poll)

	// Even when the runner's pod went first, it is listed until all is removed.
	c.Must(t, http.MethodDelete, "pods/"+ref.Name, "gracePeriodSeconds: 0", nil)
	listed, err := backend.List(t.Context(), ref.Owner)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	require.NoError(t, backend.Remove(t.Context(), ref))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		left, err := c.Objects()
		require.NoError(t, err)
		assert.Equal(t, []string{"secrets/foreign"}, left)
		var claims corev1.PersistentVolumeClaimList
		require.NoError(t, c.Do(http.MethodGet, "persistentvolumeclaims", "", &claims))
		assert.Empty(t, claims.Items)
	}, patience, poll)
}

func TestNoVolumeNamesTheImageAndKeepsTheUsersSettings(t *testing.T) {
	c := newCluster(t)
	config := c.config()
	config.NoVolume = true
	config.Backend.PodTemplate.Spec.Containers = []corev1.Container{{
		Name: "runner", Env: []corev1.EnvVar{{Name: "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER", Value: "false"}},
	}}
	config.JobPodTemplate.Spec.NodeSelector = map[string]string{"pool": "jobs"}
	var refusal error
	config.Backend.Customize = func(context.Context, runner.Spec, *corev1.Pod) error { return refusal }
	backend, ref, output := c.start(config, "env; cat $ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE")
	assert.Contains(t, output, `"spec":{"containers":[],"nodeSelector":{"pool":"jobs"}}`)
	assert.Contains(t, output, "ACTIONS_RUNNER_CONTAINER_HOOKS=/home/runner/k8s-novolume/index.js\n")
	assert.Contains(t, output, "ACTIONS_RUNNER_IMAGE="+c.image+"\n")
	assert.Contains(t, output, "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER=false\n")

	refusal = errors.New("refused")
	_, err := backend.Start(t.Context(), runner.Spec{Ref: ref, Template: runner.Template{Image: c.image}})
	assert.ErrorIs(t, err, refusal)
}

func TestPreflightNamesTheRightsThatTheRunnersLack(t *testing.T) {
	c := newCluster(t)
	problems := func(account string) (found []string) {
		config, owner := c.config(), runner.Owner{Manager: c.Name, Pool: "pool"}
		config.Backend.PodTemplate.Spec.ServiceAccountName = account
		backend, err := kubemode.New(config)
		require.NoError(t, err)
		spec := runner.Spec{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}, Template: runner.Template{Image: c.image}}
		for _, check := range backend.Describe().Checker.Check(t.Context(), spec) {
			if check.Problem != nil {
				found = append(found, fmt.Sprint(check.Warning, " ", check.Problem.Message))
			}
		}
		return found
	}
	assert.Regexp(t, `^\[false .* account default may not create pods, .*create pods/exec`, fmt.Sprint(problems("default")))
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, problems("runner")) }, patience, poll)
}

func TestRoleGrantsWhatTheHooksCheckFor(t *testing.T) {
	c := newCluster(t)
	for resource, verbs := range map[string][]string{
		"resource: pods":                    {"get", "list", "create", "delete"},
		"resource: pods, subresource: exec": {"get", "create"},
		"resource: pods, subresource: log":  {"get", "list", "watch"},
		"resource: secrets":                 {"get", "list", "create", "delete"},
		"resource: jobs, group: batch":      {"get", "list", "create", "delete"},
	} {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for _, verb := range verbs {
				var review struct{ Status struct{ Allowed bool } }
				require.NoError(t, c.Do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
					`spec: {user: "system:serviceaccount:%[1]s:runner", resourceAttributes: {namespace: %[1]s, verb: %s, %s}}`, c.Name, verb, resource), &review))
				assert.True(t, review.Status.Allowed, "%s %s", verb, resource)
			}
		}, patience, poll)
	}
}
