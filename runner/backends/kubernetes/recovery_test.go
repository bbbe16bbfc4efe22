package kubernetes_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// site is a namespace, and a fake service whose stand-in agents run there.
type site struct {
	*kubetest.Namespace
	service    *terraformtest.Server
	url, image string
}

func newSite(t *testing.T) site {
	t.Helper()
	s := site{Namespace: kubetest.New(t)}
	s.service = terraformtest.NewServer(terraformtest.Config{AgentPools: []string{poolName}, RunListsPerMinute: 6000, RequestsPerSecond: 1000})
	s.url = testbed.Serve(t, s.service)
	agent := testbed.Program(t, "github.com/runnerkit/runnerkit/providers/terraform/terraformtest/cmd/standin")
	s.image = testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "agent", testbed.Image{
		Entrypoint: []string{"/bin/tfc-agent"}, Files: map[string][]byte{"/bin/tfc-agent": agent},
	})
	return s
}

func agentPool(url string, transport http.RoundTripper) (runner.Provider, error) {
	client, err := terraform.NewClient(terraform.Config{
		URL: url, Organization: terraformtest.DefaultOrganization, Token: registration.FromValue(terraformtest.DefaultToken),
		PollInterval: 200 * time.Millisecond, Transport: transport,
	})
	if err != nil {
		return nil, err
	}
	return client.NewAgentPool(terraform.AgentPoolConfig{Name: poolName})
}

func (s site) pool(t *testing.T, config kubernetes.Config) runner.Pool {
	t.Helper()
	provider, err := agentPool(s.url, s.service.Transport())
	require.NoError(t, err)
	return runner.Pool{Provider: provider, Backend: newBackend(t, config), Runner: runner.Template{Image: s.image}}
}

// queue adds runs whose one job lasts until it is released.
func (s site) queue(count int) (runs []string) {
	for range count {
		runs = append(runs, s.service.Queue(terraformtest.Run{AgentPool: poolName, PlanOnly: true, Hold: true}))
	}
	return runs
}

func (s site) awaitJobs(t *testing.T, runs []string, started int) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		waiting := slices.DeleteFunc(slices.Clone(runs), func(run string) bool { return !s.service.RunState(run).Jobs[0].StartedAt.IsZero() })
		require.GreaterOrEqual(c, len(runs)-len(waiting), started, "jobs that have started")
	})
}

// finish lets every run end, and checks that none was lost and that nothing is left.
func (s site) finish(t *testing.T, runs []string, drain func()) {
	t.Helper()
	for _, run := range runs {
		s.service.Finish(run)
	}
	eventually(t, func(c *assert.CollectT) {
		for _, run := range runs {
			require.Equal(c, "planned_and_finished", s.service.RunState(run).Status)
		}
	})
	drain()
	s.AwaitEmpty(t)
	record := s.service.Record()
	assert.Zero(t, record.RunsLost, "runs lost")
	assert.Zero(t, record.Tokens, "tokens left")
	assert.Zero(t, record.Agents, "agents left")
}

func (m managed) drain() { require.NoError(m.t, m.Drain(m.deadline())) }

func TestPoolRecoversOnceItsPodTemplateIsMended(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	broken := s.Config()
	broken.PodTemplate = podTemplate(t, `spec: {containers: [{name: runner, volumeMounts: [{name: undefined, mountPath: /x}]}]}`)
	pool, runs := s.pool(t, broken), s.queue(1)
	m := manage(t, pool)
	status := m.await("a pause in which no runner is counted", func(p runner.PoolStatus) bool { return !p.RetryAt.IsZero() && len(p.Runners) == 0 })
	assert.Equal(t, runner.HealthFailing, status.Health)
	assert.Equal(t, runner.CauseInvalidSpec, status.Failures[0].Cause)

	pool.Backend = newBackend(t, s.Config())
	require.NoError(t, m.UpdatePool(withDefaults(pool)))
	s.finish(t, runs, m.drain)
}

func TestUnschedulablePodIsShownAtOnceAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	s, tooBig := newSite(t), make(chan struct{}, 1)
	tooBig <- struct{}{}
	config := s.Config()
	config.Customize = func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
		select {
		case <-tooBig:
			pod.Spec.InitContainers = podTemplate(t, `spec: {initContainers: [
				{name: a, image: a, restartPolicy: Always, resources: {requests: {cpu: 600}}},
				{name: b, image: a, restartPolicy: Always, resources: {requests: {cpu: 400}}}]}`).Spec.InitContainers
		default:
		}
		return nil
	}
	pool := s.pool(t, config)
	pool.Max, pool.IdleTimeout = 2, -1
	runs := s.queue(2)
	m := manage(t, pool)
	s.awaitJobs(t, runs, 1)
	status := m.await("the reason", func(p runner.PoolStatus) bool {
		return p.Count(runner.StateBusy) == 1 && strings.Contains(p.Reason, "no node can take the pod")
	})
	assert.Contains(t, status.Reason, "cpu 1k in all")
	assert.Equal(t, runner.HealthDegraded, status.Health)
	assert.Empty(t, status.Failures, "it waits, since a node may be coming")

	for _, run := range runs {
		s.service.Finish(run)
	}
	stuck := m.await("the runner that worked to go", func(p runner.PoolStatus) bool {
		return len(p.Runners) == 1 && p.Runners[0].State == runner.StateStarting && p.Desired == 1
	}).Runners[0]
	require.NoError(t, m.DrainRunner(stuck.Name))
	s.finish(t, runs, func() {
		m.await("the pool to scale down", func(p runner.PoolStatus) bool { return len(p.Runners) == 0 })
	})
}

func TestUnschedulablePodIsReplacedAtItsDeadline(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pool := s.pool(t, s.Config())
	pool.Runner.Memory, pool.StartTimeout = 1<<50, 5*time.Second
	runs := s.queue(1)
	m := manage(t, pool)
	failure := m.await("the deadline", func(p runner.PoolStatus) bool {
		return len(p.Failures) > 0 && p.Failures[0].Cause == runner.CauseUnschedulable
	}).Failures[0]
	assert.Contains(t, failure.Message, "memory 1Pi in all")
	assert.Contains(t, failure.Detail, "Insufficient memory")

	pool.Runner.Memory, pool.StartTimeout = 0, 0
	require.NoError(t, m.UpdatePool(withDefaults(pool)))
	s.finish(t, runs, m.drain)
}

func TestJobBeyondTheQuotaRunsUnaided(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	limitPods(t, s.Namespace, 2)
	pool := s.pool(t, s.Config())
	pool.Max = 3
	runs := s.queue(3)
	m := manage(t, pool)
	s.awaitJobs(t, runs, 2)
	failure := m.firstFailure()
	assert.Equal(t, runner.CauseQuota, failure.Cause)
	assert.Contains(t, failure.Message, "exceeded quota: small")
	s.finish(t, runs, m.drain)
}

func TestNoJobIsTakenBesideASidecarThatIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pool := s.pool(t, s.Config())
	pool.Runner.Sidecars = []runner.Container{{Name: "dind", Command: []string{"sleep", "600"}, Ready: []string{"false"}, ReadyTimeout: time.Second}}
	runs := s.queue(1)
	m := manage(t, pool)
	assert.Contains(t, m.firstFailure().Message, `sidecar "dind"`)
	assert.Zero(t, s.service.RunState(runs[0]).Jobs[0].StartedAt)

	pool.Runner.Sidecars = []runner.Container{{Name: "dind", Command: []string{"sleep", "600"}, Ready: []string{"true"}}}
	require.NoError(t, m.UpdatePool(withDefaults(pool)))
	s.finish(t, runs, m.drain)
}

func TestJobsOutliveAnAPIServerThatGoesAway(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config, proxy := s.Proxy(t)
	pool := s.pool(t, kubernetes.Config{Namespace: s.Name, REST: config})
	pool.Max = 2
	runs := s.queue(2)
	m := manage(t, pool)
	s.awaitJobs(t, runs, 2)

	proxy.Cut()
	status := m.await("the reason", func(p runner.PoolStatus) bool { return p.Problem != nil })
	assert.Equal(t, runner.CauseUnreachable, status.Problem.Cause)
	assert.Len(t, status.Runners, 2)
	// One runner ends unseen, and a job that needs its slot arrives.
	s.service.Finish(runs[0])
	runs = append(runs, s.queue(1)...)
	eventually(t, func(c *assert.CollectT) {
		var ended corev1.PodList
		require.NoError(c, s.Do(http.MethodGet, "pods?fieldSelector=status.phase=Succeeded", "", &ended))
		require.Len(c, ended.Items, 1)
	})

	proxy.Restore()
	s.awaitJobs(t, runs, 3)
	m.await("the pool to recover", func(p runner.PoolStatus) bool { return p.Problem == nil })
	s.finish(t, runs, m.drain)
}

func TestIdlePoolMakesNoWrites(t *testing.T) {
	t.Parallel()
	s, writes := newSite(t), new(writeLog)
	pool := s.pool(t, kubernetes.Config{Namespace: s.Name, REST: writes.wrap(s.REST)})
	pool.Min, pool.Runner.Sidecars = 1, []runner.Container{{Name: "side", Command: []string{"sleep", "600"}}}
	manager, err := runner.NewManager(runner.Config{Name: "acme", LookInterval: 200 * time.Millisecond, Pools: []runner.Pool{withDefaults(pool)}})
	require.NoError(t, err)
	background(t, func(ctx context.Context) { assert.NoError(t, manager.Run(ctx)) })
	m := managed{manager, t}
	m.await("an idle runner", func(p runner.PoolStatus) bool { return p.Count(runner.StateIdle) == 1 })
	looks := s.service.Record().Calls["list_tokens"]
	eventually(t, func(c *assert.CollectT) { require.Greater(c, s.service.Record().Calls["list_tokens"], looks+1) })
	assert.Equal(t, fourWrites[:2], writes.all())

	s.finish(t, nil, m.drain)
	assert.Equal(t, fourWrites, writes.all(), "in the whole life of a runner that was stopped")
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
