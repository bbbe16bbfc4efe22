package kubernetes_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

var fourWrites = []string{"POST secrets", "POST pods", "DELETE pods", "DELETE secrets"}

func TestStoppedPodKeepsItsEndAndLogUntilRemoveInFourWrites(t *testing.T) {
	t.Parallel()
	ns, writes := kubetest.New(t), new(writeLog)
	backend := newBackend(t, kubernetes.Config{Namespace: ns.Name, REST: writes.wrap(ns.REST)})
	spec := newSpec(runner.Template{
		Image: busybox(t), Command: shell(`echo "token $TOKEN"; ` + untilStopped),
		Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter22")},
		// With no handler, it would ignore SIGTERM as process 1.
		Sidecars: []runner.Container{{Name: "deaf", Command: []string{"sleep", "600"}}},
	})
	spec.Labels.StopGrace = 2 * patience
	watch(t, backend, spec.Owner)
	runUntilReady(t, backend, spec)
	require.NoError(t, backend.Stop(t.Context(), spec.Ref, runner.StopOptions{Grace: spec.Labels.StopGrace}))
	eventually(t, func(c *assert.CollectT) {
		left, _ := ns.Objects()
		require.Equal(c, []string{"secrets/" + spec.Name}, left, "the kubelet drops the pod")
		instance, _ := backend.Lookup(t.Context(), spec.Ref)
		require.Equal(c, runner.PhaseEnded, instance.Phase)
	})

	listed, err := backend.List(t.Context(), spec.Owner)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	restarted, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	for _, instance := range []runner.Instance{listed[0], restarted} {
		assert.Equal(t, &runner.Exit{Code: 7}, instance.Exit)
		assert.NotZero(t, instance.StoppedAt)
		assert.Nil(t, instance.Problem)
	}
	for tail, want := range map[int]string{0: "token [redacted]\nready\nbye\n", 1: "bye\n"} {
		output, err := readLog(t.Context(), backend, spec.Ref, runner.LogOptions{Tail: tail})
		require.NoError(t, err)
		assert.Equal(t, want, output)
	}
	remnant, err := newBackend(t, ns.Config()).Lookup(t.Context(), spec.Ref)
	require.NoError(t, err)
	assert.Equal(t, runner.PhaseGone, remnant.Phase, "the next process sees only the Secret")
	assert.Equal(t, spec.Labels, remnant.Labels)

	for range 2 {
		require.NoError(t, backend.Remove(t.Context(), spec.Ref))
	}
	_, err = readLog(t.Context(), backend, spec.Ref, runner.LogOptions{})
	assert.ErrorIs(t, err, runner.ErrNotFound)
	assert.Equal(t, fourWrites, writes.all())
}

func TestRunnerGetsItsFilesVolumesAndReadySidecarInFourWrites(t *testing.T) {
	t.Parallel()
	ns, writes := kubetest.New(t), new(writeLog)
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "plain-user", testbed.Image{User: "1001"})
	backend := newBackend(t, kubernetes.Config{
		Namespace: ns.Name, REST: writes.wrap(ns.REST),
		PodTemplate: podTemplate(t, `spec: {containers: [{name: runner, env: [{name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}]}`),
		Customize: func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
			pod.Labels, pod.Spec.Hostname = nil, "hooked"
			return nil
		},
	})
	mounts := []runner.Mount{{Volume: "work", Path: "/shared"}}
	spec := newSpec(runner.Template{
		Image:   image,
		Command: shell(`cat /work/setup /work/sidecar /etc/deep/config; hostname; echo $NS; test ! -e /var/run/secrets/kubernetes.io`),
		Volumes: []runner.Volume{{Name: "work", Path: "/work"}},
		Files: []runner.File{
			{Path: "ca.crt", Content: "a CA\n", PathEnv: []string{"CA"}, Shared: true},
			{Path: "tls.key", Secret: registration.NewSecret("a private key")},
			{Path: "/etc/deep/config", Content: "a config\n"},
		},
		Setup: []runner.Container{{Name: "copy", Command: shell(`ls $RUNNERKIT_FILES >/shared/setup`), Mounts: mounts}},
		Sidecars: []runner.Container{{
			Name: "late", Command: shell(`sleep 2; cp $CA /shared/sidecar; sleep 600`), Mounts: mounts, Ready: shell(`test -s /shared/sidecar`),
		}},
	})
	assert.Equal(t, "ca.crt\na CA\na config\nhooked\n"+ns.Name+"\n", runToEnd(t, backend, spec))

	var secret corev1.Secret
	ns.Must(t, http.MethodGet, "secrets/"+spec.Name, "", &secret)
	assert.Equal(t, "a private key", string(secret.Data["tls.key"]), "a plain file name is its key")
	eventually(t, func(c *assert.CollectT) {
		var pod corev1.Pod
		require.NoError(c, ns.Do(http.MethodGet, "pods/"+spec.Name, "", &pod))
		require.NotContains(c, pod.String(), "a private key")
		require.Equal(c, corev1.PodSucceeded, pod.Status.Phase, "the sidecar ends with the runner")
	})
	require.NoError(t, backend.Remove(t.Context(), spec.Ref))
	ns.AwaitEmpty(t)
	assert.Equal(t, fourWrites, writes.all())
}

func TestPullsFromAPrivateRegistryByPolicy(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	registry := testbed.NewRegistry(t, testbed.RegistryConfig{Username: "ci", Password: "hunter22"})
	ns.Must(t, http.MethodPost, "secrets", fmt.Sprintf(`{metadata: {name: pull}, type: kubernetes.io/dockerconfigjson,
		stringData: {.dockerconfigjson: '{"auths": {"%s": {"username": "ci", "password": "hunter22"}}}'}}`, registry.Address), nil)
	config := ns.Config()
	config.PullSecrets, config.PullPolicy = []string{"pull"}, corev1.PullAlways
	backend := newBackend(t, config)
	for _, version := range []string{"first\n", "second\n"} {
		image := registry.Push(t, "private", testbed.Image{Files: map[string][]byte{"/version": []byte(version)}})
		assert.Equal(t, version, runToEnd(t, backend, newSpec(runner.Template{Image: image, Command: []string{"cat", "/version"}})))
	}
}

func TestWhatARunnerMadeIsRemovedWithIt(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	config := ns.Config()
	config.ChildLabels, config.PodTemplate = []string{"runner-pod"}, podTemplate(t, `spec: {schedulerName: none}`)
	backend, spec := newBackend(t, config), newSpec(runner.Template{Image: "unused"})
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	for name, parent := range map[string]string{"child": spec.Name, "stranger": spec.Owner.NewName()} {
		meta := fmt.Sprintf("metadata: {name: %s, labels: {runner-pod: %s}}\n", name, parent)
		ns.Must(t, http.MethodPost, "secrets", meta, nil)
		ns.Must(t, http.MethodPost, "pods", meta+"spec: {schedulerName: none, containers: [{name: job, image: unused}]}", nil)
	}
	require.NoError(t, backend.Remove(t.Context(), spec.Ref))
	left, err := ns.Objects()
	require.NoError(t, err)
	assert.Equal(t, []string{"pods/stranger", "secrets/stranger"}, left)
}

func TestBusyRunnerIsShieldedFromEvictionForOneWrite(t *testing.T) {
	t.Parallel()
	ns, writes := kubetest.New(t), new(writeLog)
	backend := newBackend(t, kubernetes.Config{Namespace: ns.Name, REST: writes.wrap(ns.REST), ProtectBusy: true})
	ns.Must(t, http.MethodPost, "/apis/policy/v1/namespaces/"+ns.Name+"/poddisruptionbudgets",
		`{metadata: {name: busy}, spec: {minAvailable: 1000000, selector: {matchLabels: {v1.runnerkit/busy: "true"}}}}`, nil)
	spec := newSpec(runner.Template{Image: busybox(t), Command: shell(untilStopped)})
	runUntilReady(t, backend, spec)
	marker := backend.Describe().BusyMarker
	for range 2 {
		require.NoError(t, marker.MarkBusy(t.Context(), spec.Ref, true))
	}
	assert.Equal(t, []string{"POST secrets", "POST pods", "PATCH pods"}, writes.all())
	var pod metav1.PartialObjectMetadata
	ns.Must(t, http.MethodGet, "pods/"+spec.Name, "", &pod)
	assert.Equal(t, "false", pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"])
	assert.True(t, apierrors.IsTooManyRequests(evict(ns, spec.Name)), "the budget refuses the eviction")

	require.NoError(t, marker.MarkBusy(t.Context(), spec.Ref, false))
	assert.NoError(t, evict(ns, spec.Name))
}

func evict(ns *kubetest.Namespace, pod string) error {
	return ns.Do(http.MethodPost, "pods/"+pod+"/eviction", `{apiVersion: policy/v1, kind: Eviction, metadata: {name: `+pod+`}}`, nil)
}

func TestEventsExplainAVolumeThatCannotBeMounted(t *testing.T) {
	t.Parallel()
	config := kubetest.New(t).Config()
	config.PodTemplate = podTemplate(t, `spec: {volumes: [{name: settings, configMap: {name: absent}}]}`)
	backend := newBackend(t, config)
	spec := newSpec(runner.Template{Image: "unused", Volumes: []runner.Volume{{Name: "settings", Path: "/settings"}}})
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		instance, err := backend.Lookup(t.Context(), spec.Ref)
		require.NoError(c, err)
		require.Equal(c, runner.PhasePending, instance.Phase)
		require.NotNil(c, instance.Problem)
		require.Contains(c, instance.Problem.Detail, `configmap "absent" not found`)
	})
}

func TestRepeatedStartFindsThePodThatFillsTheQuota(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	limitPods(t, ns, 1)
	config := ns.Config()
	config.PodTemplate = podTemplate(t, `spec: {schedulerName: none}`)
	backend, spec := newBackend(t, config), newSpec(runner.Template{Image: "unused"})
	for range 2 {
		_, err := backend.Start(t.Context(), spec)
		require.NoError(t, err)
	}
	_, err := backend.Start(t.Context(), newSpec(spec.Template))
	assert.ErrorIs(t, err, runner.ErrNoCapacity)
}

func limitPods(t *testing.T, ns *kubetest.Namespace, pods int) {
	t.Helper()
	ns.Must(t, http.MethodPost, "resourcequotas", fmt.Sprintf(`{metadata: {name: small}, spec: {hard: {pods: %d}}}`, pods), nil)
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, ns.Do(http.MethodPost, "pods?dryRun=All", `{metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}`, nil))
		var quota corev1.ResourceQuota
		require.NoError(c, ns.Do(http.MethodGet, "resourcequotas/small", "", &quota))
		require.NotEmpty(c, quota.Status.Used)
	})
}

func TestPreflight(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	for name, test := range map[string]struct {
		template, namespace, says string
		cause                     runner.Cause
		warning                   bool
	}{
		"refuses a template in the server's words": {
			template: `spec: {containers: [{name: runner, volumeMounts: [{name: undefined, mountPath: /x}]}]}`,
			cause:    runner.CauseInvalidSpec, says: `volumeMounts[0].name: Not found: "undefined"`,
		},
		"names a field that the server drops": {
			template: `spec: {containers: [{name: runner, lifecycle: {stopSignal: SIGUSR1}}], os: {name: linux}}`,
			cause:    runner.CauseInvalidSpec, says: "dropped spec.containers[runner].lifecycle", warning: true,
		},
		"names an init container's restart policy that the server drops": {
			template: `spec: {initContainers: [{name: copy, image: a, restartPolicy: OnFailure}]}`,
			cause:    runner.CauseInvalidSpec, says: "dropped spec.initContainers[copy].restartPolicy", warning: true,
		},
		"names a copy step that would be restarted": {
			template: `spec: {initContainers: [{name: copy, image: a, restartPolicy: Always}]}`,
			cause:    runner.CauseInvalidSpec, says: "without it: copy", warning: true,
		},
		"names an ordinary sidecar": {
			template: `spec: {containers: [{name: mesh, image: a}]}`, cause: runner.CauseInvalidSpec, says: "finishes its job: mesh", warning: true,
		},
		"names missing rights": {namespace: "default", cause: runner.CauseCredentialRejected, says: "may not list events, create pods"},
	} {
		t.Run(name, func(t *testing.T) {
			config := ns.Config()
			config.PodTemplate = podTemplate(t, test.template)
			if test.namespace != "" {
				config.Namespace = test.namespace
			}
			for _, check := range newBackend(t, config).Describe().Checker.Check(t.Context(), newSpec(runner.Template{Image: "a"})) {
				if check.Problem != nil {
					assert.Equal(t, test.cause, check.Problem.Cause)
					assert.Contains(t, check.Problem.Message, test.says)
					assert.Equal(t, test.warning, check.Warning)
					return
				}
			}
			t.Error("every check passed")
		})
	}
	t.Run("finds nothing in a good template, by way of a kubeconfig", func(t *testing.T) {
		backend := newBackend(t, kubernetes.Config{Kubeconfig: ns.Kubeconfig(t), ProtectBusy: true, PodTemplate: podTemplate(t,
			`spec: {automountServiceAccountToken: true, tolerations: [{key: a, operator: Exists}], nodeSelector: {disk: ssd}}`)})
		// Its connection is the only one that the namespace cannot close.
		t.Cleanup(backend.CloseIdleConnections)
		for _, check := range backend.Describe().Checker.Check(t.Context(), newSpec(runner.Template{
			Image: "a", CPU: 1.5, Memory: 1 << 30, Port: 80, Args: []string{"x", ""}, Files: []runner.File{{Path: "a"}, {Path: "/b"}},
			Volumes: []runner.Volume{{Name: "cache", Path: "/c", Cache: true}}, Sidecars: []runner.Container{{Name: "s", Ready: []string{"true"}}},
		})) {
			assert.Nil(t, check.Problem, check.Name)
		}
	})
	ns.AwaitEmpty(t)
}

func TestEventsExplainASidecarThatIsNotReadyWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	backend := newBackend(t, kubetest.New(t).Config())
	spec := newSpec(runner.Template{Image: busybox(t), Sidecars: []runner.Container{{
		Name: "dind", Command: []string{"sleep", "600"}, Ready: shell("echo no socket for $TOKEN; false"),
		Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter22")},
	}}})
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		instance, err := backend.Lookup(t.Context(), spec.Ref)
		require.NoError(c, err)
		require.NotNil(c, instance.Problem)
		require.Contains(c, instance.Problem.Detail, "no socket for [redacted]")
	})
}

// It is not parallel, since any pod's change hides the fault.
func TestWatchHoldsInAClusterWhosePodsAreQuiet(t *testing.T) {
	ns := kubetest.New(t)
	// The API server gives up on a cache that lags after three seconds.
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	watcher := newBackend(t, ns.Config()).Describe().Watcher
	assert.NoError(t, watcher.Watch(ctx, newSpec(runner.Template{}).Owner, func(runner.BackendNews) {}))
}

func TestLatestIsRefreshedAndARegistryThatRefusesCostsOneStart(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	registry := testbed.NewRegistry(t, testbed.RegistryConfig{})
	var template runner.Template
	for _, version := range []string{"first\n", "second\n"} {
		image := registry.Push(t, "moving", testbed.Image{Files: map[string][]byte{"/version": []byte(version)}})
		template = runner.Template{Image: image, Command: []string{"cat", "/version"}}
		assert.Equal(t, version, runToEnd(t, newBackend(t, ns.Config()), newSpec(template)))
	}

	registry.SetDown(true)
	backend, spec := newBackend(t, ns.Config()), newSpec(template)
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		instance, err := backend.Lookup(t.Context(), spec.Ref)
		require.NoError(c, err)
		require.Equal(c, runner.PhaseEnded, instance.Phase)
		require.NotNil(c, instance.Problem)
		assert.Contains(c, instance.Problem.Hint, "the copy that their node has")
	}, time.Minute, 200*time.Millisecond)
	assert.Equal(t, "second\n", runToEnd(t, backend, newSpec(template)))
}

func TestOutputThatWasRotatedAwayBeforeTheFirstReadIsReported(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	// It passes the kubelet's limit of 10 MiB only once the lateness of a read can be told.
	script := `echo first; sleep 11; yes $(seq -s. 300) | head -c 11000000; while echo more; do sleep 1; done`
	prompt, late, spec := newBackend(t, ns.Config()), newBackend(t, ns.Config()), newSpec(runner.Template{Image: busybox(t), Command: shell(script)})
	_, err := prompt.Start(t.Context(), spec)
	require.NoError(t, err)
	whole := runner.LogOptions{Whole: true}
	eventually(t, func(c *assert.CollectT) {
		output, err := readLog(t.Context(), prompt, spec.Ref, whole)
		require.NoError(c, err)
		require.True(c, strings.HasPrefix(output, "first\n"))
	})
	eventually(t, func(c *assert.CollectT) {
		output, err := readLog(t.Context(), prompt, spec.Ref, whole)
		require.NoError(c, err, "who has read the beginning can tell for itself")
		require.True(c, strings.HasPrefix(output, "more\n"))
	})
	output, err := readLog(t.Context(), late, spec.Ref, whole)
	assert.ErrorIs(t, err, runner.ErrOutputDropped)
	assert.Contains(t, output, "more\n")
}
