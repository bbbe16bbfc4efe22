package kubernetes_test

import (
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func TestRunnerThatServesAJobCostsFourWrites(t *testing.T) {
	t.Parallel()
	s, writes := newSite(t), new(writeLog)
	runs := s.queue(1)
	m := manage(t, s.pool(t, kubernetes.Config{Namespace: s.Name, REST: writes.wrap(s.REST)}))
	m.await("a busy runner", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) == 1 })
	drained := make(chan error, 1)
	go func() { drained <- m.Drain(m.deadline()) }()
	m.await("the drain, so that no second runner starts", func(p runner.PoolStatus) bool { return p.Mode == runner.ModeDraining })
	s.finish(t, runs, func() { require.NoError(t, <-drained) })
	assert.Equal(t, fourWrites, writes.all())
}

func TestFailedJobOfALivingAgentComesWithTheFacts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pool := s.pool(t, s.Config())
	pool.Reusable, pool.Min, pool.Runner.Memory = true, 1, 128<<20
	const line = "Error: unexpected exit code 1"
	run := s.service.Queue(terraformtest.Run{AgentPool: poolName, PlanOnly: true, FailPlan: true, Duration: time.Second, Output: []string{line}})
	m := manage(t, pool)

	failure := m.firstFailure()
	assert.Equal(t, runner.CauseJobFailed, failure.Cause)
	assert.Equal(t, run+"/plan", failure.Job.ID)
	assert.Contains(t, evidence(failure.Diagnosis), line)
	var pod corev1.Pod
	s.Must(t, http.MethodGet, "pods/"+failure.Runner, "", &pod)
	assert.Equal(t, corev1.PodRunning, pod.Status.Phase)
	assert.Equal(t, runner.Facts{Image: s.image, Host: pod.Spec.NodeName, MemoryLimit: 128 << 20}, failure.Facts)
	s.finish(t, nil, m.drain)
}

func TestCAAndProxyReachTheRunnerAndItsSidecarButNotThePodSpec(t *testing.T) {
	t.Parallel()
	ns, provider := kubetest.New(t), fake.New(fake.Config{})
	server := httptest.NewTLSServer(nil)
	server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	const proxy = "http://ci:proxy-password@proxy.test:3128"
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "proxied", testbed.Image{Files: map[string][]byte{"/proxy": []byte(proxy)}})
	hasBoth := `[ "$HTTPS_PROXY" = "$(cat /proxy)" ] && echo $NO_PROXY | grep -q forge.test && grep -qF ` + strings.Split(ca, "\n")[1] + ` $SSL_CERT_FILE`
	provider.Queue(poolName, fake.Job{})
	m := manage(t, runner.Pool{Provider: provider, Backend: newBackend(t, ns.Config()), KeepFailed: time.Hour, Runner: runner.Template{
		Image: image, Command: shell(hasBoth + " && echo $HTTPS_PROXY; exit 5"),
		Network:  runner.Network{CACerts: ca, Proxy: registration.NewSecret(proxy), NoProxy: []string{"forge.test"}},
		Sidecars: []runner.Container{{Name: "side", Command: []string{"sleep", "600"}, Ready: shell(hasBoth), ReadyTimeout: 30 * time.Second}},
	}})
	failure := m.firstFailure()
	assert.Equal(t, []string{"[redacted]"}, failure.LogTail, failure.Message)
	var pod corev1.Pod
	ns.Must(t, http.MethodGet, "pods/"+failure.Runner, "", &pod)
	assert.NotContains(t, pod.String(), "proxy-password")
}

// stubborn returns a runner that ignores SIGTERM, and tells when its process runs and when it has died.
func stubborn(t *testing.T) (template runner.Template, running, dead <-chan struct{}) {
	t.Helper()
	called, hungUp := make(chan struct{}), make(chan struct{})
	listener := testbed.Listen(t)
	url := "http://" + listener.Addr().String()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		defer context.AfterFunc(t.Context(), func() { conn.Close() })()
		// A pod's network goes with it, so a lost last packet is never sent again. The default probes outlast the test's patience.
		probes := net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 10}
		assert.NoError(t, conn.(*net.TCPConn).SetKeepAliveConfig(probes))
		close(called)
		_, _ = io.Copy(io.Discard, conn)
		close(hungUp)
	}()
	return runner.Template{Image: busybox(t), Command: shell(`trap '' TERM; wget -qO- ` + url)}, called, hungUp
}

func TestAbortKillsARunnerThatIgnoresSIGTERMWhateverItsGrace(t *testing.T) {
	t.Parallel()
	ns, provider := kubetest.New(t), fake.New(fake.Config{})
	template, running, dead := stubborn(t)
	provider.Queue(poolName, fake.Job{})
	m := manage(t, runner.Pool{Provider: provider, Backend: newBackend(t, ns.Config()), Runner: template, StopGrace: 2 * patience})
	receive(t, running, "the process")
	require.NoError(t, m.Abort(m.deadline()))
	ns.AwaitEmpty(t)
	receive(t, dead, "the death of the process")
}

// The kubelet may not shorten a termination, so all that Abort can do is to leave the process nothing.
func TestAbortOvertakesADrainAndRevokesTheCredential(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pool := s.pool(t, s.Config())
	pool.Reusable, pool.StopGrace = true, 2*patience
	runs := s.queue(1)
	m := manage(t, pool)
	name := m.await("a busy runner", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) == 1 }).Runners[0].Name
	require.NoError(t, m.DrainRunner(name))
	eventually(t, func(c *assert.CollectT) {
		var pod corev1.Pod
		require.NoError(c, s.Do(http.MethodGet, "pods/"+name, "", &pod))
		require.NotNil(c, pod.DeletionTimestamp)
	})
	t.Cleanup(func() { s.service.Finish(runs[0]) })

	// It would return only once the service has given up on the silent agent.
	background(t, func(ctx context.Context) { _ = m.Abort(ctx) })
	assert.Equal(t, runner.CauseAborted, m.firstFailure().Cause)
	s.AwaitEmpty(t)
	eventually(t, func(c *assert.CollectT) { require.Zero(c, s.service.Record().Tokens, "tokens left") })
}

func TestRunnerStoppedBeforeItStartsCostsFourWrites(t *testing.T) {
	t.Parallel()
	s, writes := newSite(t), new(writeLog)
	pool := s.pool(t, kubernetes.Config{Namespace: s.Name, REST: writes.wrap(s.REST)})
	pool.Min, pool.Runner.Setup = 1, []runner.Container{{Name: "slow", Command: shell(untilStopped)}}
	m := manage(t, pool)
	m.await("the setup", func(p runner.PoolStatus) bool {
		return len(p.Runners) == 1 && strings.Contains(p.Runners[0].Reason, `"slow" has not finished`)
	})
	s.finish(t, nil, m.drain)
	assert.Equal(t, fourWrites, writes.all())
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
