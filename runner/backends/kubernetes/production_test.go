package kubernetes_test

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func TestClaimThatCannotBeBoundIsNamedAndMadeAnewOnceMended(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	config := ns.Config()
	template := runner.Template{
		Image: busybox(t), Command: shell(`echo run >>/cache/runs; wc -l </cache/runs`), Volumes: []runner.Volume{{Name: "tools", Path: "/cache", Cache: true}},
	}
	config.CacheClaim.StorageClassName = new("misspelt")
	misspelt, spec := newBackend(t, config), newSpec(template)
	_, err := misspelt.Start(t.Context(), spec)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		instance, _ := misspelt.Lookup(t.Context(), spec.Ref)
		require.NotNil(c, instance.Problem)
		assert.Contains(c, instance.Problem.Message, spec.Owner.Prefix()+"cache-tools")
		assert.Contains(c, instance.Problem.Detail, `"misspelt" not found`)
	})
	require.NoError(t, misspelt.Remove(t.Context(), spec.Ref))

	config.CacheClaim.StorageClassName = ns.StorageClass(t)
	assert.Equal(t, "1\n", runToEnd(t, newBackend(t, config), newSpec(template)))
	assert.Equal(t, "2\n", runToEnd(t, misspelt, newSpec(template)), "a claim that holds data is kept")
}

func TestPodThatAFinalizerHoldsIsNamedAndHoldsNoSlot(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config := s.Config()
	config.PodTemplate.Finalizers = []string{"example.com/audit"}
	t.Cleanup(func() {
		left, _ := s.Objects()
		for _, object := range left {
			assert.NoError(t, s.Do(http.MethodPatch, object, "metadata: {finalizers: null}", nil))
		}
	})
	pool := s.pool(t, config)
	pool.Max = 1
	runs := s.queue(2)
	m := manage(t, pool)
	s.awaitJobs(t, runs, 1)
	s.service.Finish(runs[0])
	s.awaitJobs(t, runs, 2)
	s.service.Finish(runs[1])
	require.NoError(t, m.DrainPool(m.deadline(), poolName))
	status := m.Status().Pool(poolName)
	require.NotNil(t, status.Problem)
	assert.Equal(t, runner.CauseLeftBehind, status.Problem.Cause)
	assert.Regexp(t, "pods/.*finalizer example.com/audit", status.Reason)
	assert.Empty(t, status.Failures)
}

func TestInjectedContainerThatIgnoresSIGTERMEndsWithItsRunner(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	mesh, running, dead := stubborn(t)
	drainBeside(t, s, s.Config(), mesh.Command, running)
	receive(t, dead, "the death of the injected container")
}

func TestStoppedRunnerEndsBesideSuchAContainerThoughItsPodCannotBePatched(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config := s.Config()
	config.REST = rest.CopyConfig(config.REST)
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPatch {
				return answeringServer(t, http.StatusForbidden, "{apiVersion: v1, kind: Status, status: Failure, code: 403}").Transport.RoundTrip(req)
			}
			return next.RoundTrip(req)
		})
	})
	mesh, running, _ := stubborn(t)
	drainBeside(t, s, config, mesh.Command, running)
}

func TestRunnerBesideAnotherContainerThatIsStoppedBeforeItStartsNeverRuns(t *testing.T) {
	t.Parallel()
	config, image := kubetest.New(t).Config(), busybox(t)
	config.PodTemplate.Spec.Containers = []corev1.Container{{Name: "mesh", Image: image, Command: []string{"sleep", "600"}}}
	backend := newBackend(t, config)
	spec := newSpec(runner.Template{Image: image, Command: shell(untilStopped), Setup: []runner.Container{{Name: "slow", Command: []string{"sleep", "5"}}}})
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		instance, _ := backend.Lookup(t.Context(), spec.Ref)
		require.NotEmpty(c, instance.Facts.Host)
	})
	require.NoError(t, backend.Stop(t.Context(), spec.Ref, runner.StopOptions{Grace: spec.Labels.StopGrace}))
	ended := reach(t, backend, spec.Ref, runner.PhaseEnded)
	assert.Nil(t, ended.Problem)
	assert.Zero(t, ended.StartedAt)
	assert.NotZero(t, ended.StoppedAt)
	assert.Equal(t, image, ended.Facts.Image)
}

// drainBeside drains a busy agent whose pod has a second container, once that is running.
func drainBeside(t *testing.T, s site, config kubernetes.Config, command []string, running <-chan struct{}) {
	config.Customize = func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "mesh", Image: s.image, Command: command})
		return nil
	}
	pool := s.pool(t, config)
	pool.Max, pool.Reusable, pool.StopGrace = 1, true, patience+time.Minute
	runs := s.queue(1)
	m := manage(t, pool)
	m.await("a busy runner", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) == 1 })
	receive(t, running, "the second container")
	drained := make(chan error, 1)
	go func() { drained <- m.Drain(m.deadline()) }()
	m.await("the stop", func(p runner.PoolStatus) bool {
		instances, _ := pool.Backend.List(t.Context(), runner.Owner{Manager: m.Status().Name, Pool: poolName})
		return len(instances) == 1 && !instances[0].StoppedAt.IsZero()
	})
	s.finish(t, runs, func() { require.NoError(t, <-drained) })
	assert.Empty(t, m.Status().Pool(poolName).Failures)
}

func TestRunnerThatIsNotRootCanWriteBetweenAVolumeAndACacheInIt(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	ns.Restrict(t)
	config := ns.Config()
	config.PodTemplate, config.CacheClaim.StorageClassName = podTemplate(t, kubetest.RestrictedPod), ns.StorageClass(t)
	assert.Equal(t, "1001\n", runToEnd(t, newBackend(t, config), newSpec(runner.Template{
		Image: busybox(t), Command: shell(`set -e; cd /work; touch a/b/go/kept a/b/new a/new; mv a/new .; id -u`),
		Volumes: []runner.Volume{{Name: "go", Path: "/work/a/b/go", Cache: true}, {Name: "work", Path: "/work"}},
	})))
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

func TestPodsAreSelectedByNameAndAFailureIsAnEvent(t *testing.T) {
	t.Parallel()
	ns, provider := kubetest.New(t), fake.New(fake.Config{})
	provider.Queue(poolName, fake.Job{})
	m := manage(t, runner.Pool{
		Provider: provider, Backend: newBackend(t, ns.Config()), KeepFailed: time.Hour,
		Runner: runner.Template{Image: busybox(t), Command: shell("echo private; exit 5")},
	})
	failure := m.firstFailure()
	selector := "?labelSelector=" + url.QueryEscape("v1.runnerkit/pool="+poolName+",v1.runnerkit/manager="+m.Status().Name)
	var pods corev1.PodList
	ns.Must(t, http.MethodGet, "pods"+selector+"&fieldSelector=metadata.name="+failure.Runner, "", &pods)
	require.Len(t, pods.Items, 1)
	eventually(t, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, ns.Do(http.MethodGet, "events"+selector+"&fieldSelector=involvedObject.uid="+string(pods.Items[0].UID), "", &events))
		require.Len(c, events.Items, 1)
		assert.Equal(c, "Warning RunnerFailed", events.Items[0].Type+" "+events.Items[0].Reason)
		assert.Contains(c, events.Items[0].Message, failure.Error())
	})
}

func TestAgentOnASilentNodeKeepsItsTokenAndItsPodUntilItsJobEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// No kubelet knows the node, so the pod changes only as the test says, and its agent runs here.
	config, environment := s.Config(), make(chan map[string]string, 1)
	config.Customize = func(_ context.Context, spec runner.Spec, pod *corev1.Pod) error {
		env := spec.Merge(runner.Template{}).Env
		for name, secret := range spec.Secrets {
			env[name] = secret.Reveal()
		}
		select {
		case environment <- env:
			pod.Spec.NodeName = s.Name
		default:
		}
		return nil
	}
	s.Must(t, http.MethodPost, "/api/v1/nodes", "{metadata: {name: "+s.Name+"}, spec: {unschedulable: true}}", nil)
	t.Cleanup(func() { s.Must(t, http.MethodDelete, "/api/v1/nodes/"+s.Name, "", nil) })
	pool, runs := s.pool(t, config), s.queue(1)
	pool.Max = 1
	m := manage(t, pool)
	name := m.await("a pod", func(p runner.PoolStatus) bool { return p.Count(runner.StateStarting) == 1 }).Runners[0].Name
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, s.Do(http.MethodPatch, "pods/"+name+"/status", `status: {phase: Running, containerStatuses: [{name: runner, ready: true,
			state: {running: {}}}], conditions: [{type: ContainersReady, status: "True"}, {type: Ready, status: "False"}]}`, nil))
	})
	env := <-environment
	environment <- nil // Later pods go to the real node.
	agent := terraformtest.StandIn{Getenv: func(name string) string { return env[name] }, Transport: s.service.Transport()}
	background(t, func(ctx context.Context) { agent.Run(ctx) })
	m.await("a busy runner", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) == 1 })

	s.Must(t, http.MethodPatch, "/api/v1/nodes/"+s.Name, "spec: {taints: [{key: example.com/silent, effect: NoExecute}]}", nil)
	assert.Equal(t, runner.CauseVanished, m.firstFailure().Cause)
	runs = append(runs, s.queue(1)...)
	s.awaitJobs(t, runs, 2)
	assert.NoError(t, s.Do(http.MethodGet, "pods/"+name, "", nil), "the pod is kept")
	assert.Equal(t, 2, s.service.Record().Tokens)
	s.finish(t, runs, m.drain)
}

func TestNamesThatNoLabelCanHoldAreBroughtNearOne(t *testing.T) {
	var labels map[string]string
	backend := newBackend(t, kubernetes.Config{
		Namespace: "ci", REST: answeringServer(t, http.StatusOK, "{}"),
		Customize: func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
			labels = pod.Labels
			return context.Canceled
		},
	})
	_, _ = backend.Start(t.Context(), newSpec(runner.Template{Image: "a"}))
	assert.Subset(t, labels, map[string]string{"v1.runnerkit/manager": "Acme-Inc", "v1.runnerkit/pool": "Linux-ARM-64"})
}

func TestDefaultGroupIsWithdrawnWhereAdmissionChoosesOne(t *testing.T) {
	var pod *corev1.Pod
	server := roundTripper(func(req *http.Request) (*http.Response, error) {
		status, body := http.StatusOK, "{}"
		if strings.HasSuffix(req.URL.Path, "/pods") && pod.Spec.SecurityContext.FSGroup != nil {
			status, body = http.StatusForbidden, "{apiVersion: v1, kind: Status, status: Failure, code: 403, message: 'fsGroup: 1000 is not an allowed group'}"
		}
		return answeringServer(t, status, body).Transport.RoundTrip(req)
	})
	backend := newBackend(t, kubernetes.Config{
		Namespace: "ci", REST: &rest.Config{Transport: server},
		Customize: func(_ context.Context, _ runner.Spec, sent *corev1.Pod) error {
			pod = sent
			assert.NotNil(t, pod.Spec.SecurityContext.FSGroup)
			return nil
		},
	})
	_, err := backend.Start(t.Context(), newSpec(runner.Template{Image: "a", Volumes: []runner.Volume{{Name: "tools", Cache: true}}}))
	assert.NoError(t, err)
}

func TestMissingAuthProviderNamesItsImport(t *testing.T) {
	backend := newBackend(t, kubernetes.Config{Namespace: "ci", REST: &rest.Config{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc"}}})
	_, err := backend.List(t.Context(), runner.Owner{})
	assert.Contains(t, runner.Diagnose(err).Hint, "k8s.io/client-go/plugin/pkg/client/auth/oidc")
}
