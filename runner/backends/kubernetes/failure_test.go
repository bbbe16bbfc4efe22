package kubernetes_test

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const poolName = "linux"

// managed is a running Manager of one pool. Unless told otherwise, it has no start
// deadline and no periodic look within a test's patience, so that news alone drives it.
type managed struct {
	*runner.Manager
	t *testing.T
}

func manage(t *testing.T, pool runner.Pool) managed {
	t.Helper()
	manager, err := runner.NewManager(runner.Config{Name: "acme", LookInterval: time.Hour, Pools: []runner.Pool{withDefaults(pool)}})
	require.NoError(t, err)
	background(t, func(ctx context.Context) { assert.NoError(t, manager.Run(ctx)) })
	return managed{manager, t}
}

func withDefaults(pool runner.Pool) runner.Pool {
	pool.Name, pool.Max, pool.StartTimeout = poolName, cmp.Or(pool.Max, 1), cmp.Or(pool.StartTimeout, time.Hour)
	pool.StopGrace = cmp.Or(pool.StopGrace, time.Minute)
	return pool
}

func (m managed) await(what string, holds func(runner.PoolStatus) bool) (status runner.PoolStatus) {
	m.t.Helper()
	eventually(m.t, func(c *assert.CollectT) {
		status = m.Status().Pool(poolName)
		require.True(c, holds(status), "waiting for %s: %+v, %+v", what, status, status.Problem)
	})
	return status
}

func (m managed) firstFailure() runner.Failure {
	m.t.Helper()
	failures := m.await("a failure", func(s runner.PoolStatus) bool { return len(s.Failures) > 0 }).Failures
	return failures[len(failures)-1]
}

func (m managed) deadline() context.Context {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	m.t.Cleanup(cancel)
	return ctx
}

func evidence(d runner.Diagnosis) string {
	return strings.Join(append([]string{d.Message, d.Detail, d.Hint}, d.LogTail...), "\n")
}

func TestEachFailureGetsItsCauseFreesItsSlotAndLeavesNothing(t *testing.T) {
	t.Parallel()
	testbed.Kubernetes(t)
	registry := testbed.NewRegistry(t, testbed.RegistryConfig{})
	private := testbed.NewRegistry(t, testbed.RegistryConfig{Username: "ci", Password: "hunter22"})
	image := registry.Push(t, "busybox", testbed.Image{})
	secret := map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter22")}
	for name, test := range map[string]struct {
		runner   runner.Template
		template string
		// provoke is called once the runner has said "ready".
		provoke func(ns *kubetest.Namespace, pod string) error
		cause   runner.Cause
		says    []string
	}{
		"missing image": {
			runner: runner.Template{Image: registry.Address + "/absent:1"}, cause: runner.CauseImagePull, says: []string{"absent:1", "not found"},
		},
		"refused pull": {
			runner: runner.Template{Image: private.Push(t, "private", testbed.Image{})}, cause: runner.CauseImagePull, says: []string{"401 Unauthorized"},
		},
		"wrong architecture": {
			runner: runner.Template{Image: registry.Push(t, "foreign", testbed.Image{WrongArchitecture: true})},
			cause:  runner.CauseWrongArchitecture, says: []string{"exec format error"},
		},
		"missing executable": {
			runner: runner.Template{Command: []string{"/no/such/agent"}}, cause: runner.CauseBadCommand, says: []string{"/no/such/agent", "no such file"},
		},
		"unknown flag": {
			runner: runner.Template{Command: []string{"ls", "--grpc-port"}}, cause: runner.CauseBadCommand, says: []string{"--grpc-port", "wrong image"},
		},
		"out of memory": {
			runner: runner.Template{Command: shell("sleep 1; exec tail /dev/zero"), Memory: 32 << 20},
			cause:  runner.CauseOutOfMemory, says: []string{"OOMKilled", "32Mi"},
		},
		"full volume": {
			runner:   runner.Template{Command: shell("cat /dev/zero >/work/diagnostics; exit 134"), Volumes: []runner.Volume{{Name: "work", Path: "/work"}}},
			template: `spec: {volumes: [{name: work, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]}`,
			cause:    runner.CauseDiskFull, says: []string{"No space left on device"},
		},
		"storage limit overrun": {
			runner:   runner.Template{Command: shell("yes | head -c 100000; " + untilStopped)},
			template: `spec: {containers: [{name: runner, resources: {limits: {ephemeral-storage: 100Ki}}}]}`,
			cause:    runner.CauseEvicted, says: []string{"disk space ran out", "ephemeral"},
		},
		"invalid pod template": {
			template: `spec: {containers: [{name: runner, volumeMounts: [{name: undefined, mountPath: /x}]}]}`,
			cause:    runner.CauseInvalidSpec, says: []string{`Not found: "undefined"`},
		},
		"failed setup container": {
			runner: runner.Template{Setup: []runner.Container{{Name: "fetch", Command: shell("echo refused $TOKEN; exit 3"), Secrets: secret}}},
			cause:  runner.CauseSidecarFailed, says: []string{`"fetch" failed with exit code 3`, "refused [redacted]"},
		},
		"failed sidecar": {
			runner: runner.Template{Sidecars: []runner.Container{{Name: "dind", Command: shell("echo no cgroups; exit 1"), Ready: []string{"false"}}}},
			cause:  runner.CauseSidecarFailed, says: []string{`"dind" ended with exit code 1`, "no cgroups"},
		},
		"sidecar that is never ready": {
			runner: runner.Template{Sidecars: []runner.Container{{
				Name: "dind", Command: []string{"sleep", "600"}, Ready: []string{"false"}, ReadyTimeout: 2 * time.Second,
			}}},
			cause: runner.CauseSidecarFailed, says: []string{`"dind" did not become ready`, "Error: exit code"},
		},
		"copy step that always restarts": {
			template: `spec: {initContainers: [{name: copy, image: "` + image + `", command: ["true"], restartPolicy: Always}]}`,
			cause:    runner.CauseSidecarFailed, says: []string{`"copy"`, "restartPolicy: Always"},
		},
		"eviction": {provoke: evict, cause: runner.CauseEvicted, says: []string{"EvictionByEvictionAPI", "bye"}},
		"deleted from outside": {
			provoke: func(ns *kubetest.Namespace, pod string) error { return ns.Do(http.MethodDelete, "pods/"+pod, "", nil) },
			cause:   runner.CauseVanished, says: []string{"deleted from outside", "bye"},
		},
		"deleted by force": {
			provoke: func(ns *kubetest.Namespace, pod string) error {
				return ns.Do(http.MethodDelete, "pods/"+pod, "gracePeriodSeconds: 0", nil)
			},
			cause: runner.CauseVanished,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, provider := kubetest.New(t), fake.New(fake.Config{})
			config := ns.Config()
			config.PodTemplate = podTemplate(t, test.template)
			backend := newBackend(t, config)
			provider.Queue(poolName, fake.Job{})
			m := manage(t, runner.Pool{
				Provider: provider, Backend: backend, Runner: runner.Template{Image: image, Command: shell(untilStopped)}.Merge(test.runner),
			})
			if test.provoke != nil {
				pod := m.await("a runner", func(s runner.PoolStatus) bool { return len(s.Runners) > 0 }).Runners[0].Name
				awaitReady(t, backend, runner.Ref{Owner: runner.Owner{Manager: "acme", Pool: poolName}, Name: pod})
				require.NoError(t, test.provoke(ns, pod))
			}

			failure := m.firstFailure()
			assert.Equal(t, test.cause, failure.Cause, evidence(failure.Diagnosis))
			for _, words := range test.says {
				assert.Contains(t, evidence(failure.Diagnosis), words)
			}
			m.await("the one slot to be used again", func(s runner.PoolStatus) bool {
				return len(s.Failures) > 1 || len(s.Runners) > 0 && s.Runners[len(s.Runners)-1].Name != failure.Runner
			})
			require.NoError(t, m.Abort(m.deadline()))
			ns.AwaitEmpty(t)
			assert.Empty(t, provider.Left())
		})
	}
}

func TestFailedPodIsKeptOnRequestAndHoldsNoSlot(t *testing.T) {
	t.Parallel()
	ns, provider := kubetest.New(t), fake.New(fake.Config{})
	provider.Queue(poolName, fake.Job{})
	m := manage(t, runner.Pool{
		Provider: provider, Backend: newBackend(t, ns.Config()), KeepFailed: time.Hour,
		Runner: runner.Template{Image: busybox(t), Command: []string{"false"}},
	})
	kept := m.firstFailure().Runner
	m.await("a second runner", func(s runner.PoolStatus) bool { return len(s.Runners) > 1 })
	ns.Must(t, http.MethodGet, "pods/"+kept, "", nil)
	require.NoError(t, m.Abort(m.deadline()))
	ns.AwaitEmpty(t)
}
