package kubernetes_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// Variables that make the test binary a Manager.
const (
	envService = "FAILOVER_SERVICE"
	envImage   = "FAILOVER_IMAGE"
)

const failoverLease = 15 * time.Second

// newReplica finds the cluster in KUBECONFIG if connection is nil.
func newReplica(url, image, namespace string, connection *rest.Config, transport http.RoundTripper) (*runner.Manager, error) {
	provider, err := agentPool(url, transport)
	if err != nil {
		return nil, err
	}
	backend, err := kubernetes.New(kubernetes.Config{Namespace: namespace, REST: connection})
	if err != nil {
		return nil, err
	}
	elector, err := kubernetes.NewElector(kubernetes.ElectorConfig{Namespace: namespace, REST: connection, LeaseDuration: failoverLease})
	if err != nil {
		return nil, err
	}
	return runner.NewManager(runner.Config{Name: "acme", Elector: elector, Pools: []runner.Pool{
		withDefaults(runner.Pool{Provider: provider, Backend: backend, Runner: runner.Template{Image: image}, Max: 8}),
	}})
}

// runReplica is the leader's process. It ends with its standard input, so that it cannot outlive the test.
func runReplica() error {
	manager, err := newReplica(os.Getenv(envService), os.Getenv(envImage), "", nil, nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return manager.Run(ctx)
}

func TestKillingTheLeaderMidBurstLosesNoJobAndLeaksNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	runs := s.queue(3)
	leader := exec.CommandContext(t.Context(), os.Args[0])
	leader.Env, leader.Stderr = append(os.Environ(), envService+"="+s.url, envImage+"="+s.image, "KUBECONFIG="+s.Kubeconfig(t)), os.Stderr
	_, err := leader.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, leader.Start())
	t.Cleanup(func() { _ = leader.Wait() })
	s.awaitJobs(t, runs, 3)

	manager, err := newReplica(s.url, s.image, s.Name, s.REST, s.service.Transport())
	require.NoError(t, err)
	background(t, func(ctx context.Context) { assert.NoError(t, manager.Run(ctx)) })
	standby := managed{manager, t}
	standby.await("the standby", func(p runner.PoolStatus) bool { return p.Mode == runner.ModeStandby })

	// The leader dies with runners at work, a token whose answer it never got, and others on their way.
	mend := s.service.Inject(terraformtest.Fault{Operation: "create_token", Effect: terraformtest.DropAfter, Times: 1})
	runs = append(runs, s.queue(7)...)
	require.Eventually(t, func() bool { return s.service.Record().Calls["create_token"] >= 6 }, patience, time.Millisecond)
	require.Equal(t, runner.ModeStandby, manager.Status().Mode)
	require.NoError(t, leader.Process.Kill())
	killed := time.Now()
	mend()
	s.service.Finish(runs[0])

	standby.await("the busy runners to be adopted", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) >= 2 })
	t.Logf("the standby managed the runners %v after the kill, with a lease of %v", time.Since(killed), failoverLease)
	var leases coordinationv1.LeaseList
	s.Must(t, http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/"+s.Name+"/leases", "", &leases)
	require.Len(t, leases.Items, 1)
	assert.Positive(t, *leases.Items[0].Spec.LeaseTransitions)
	s.finish(t, runs, func() {
		// On a slow cluster it may lose the lead, and win it again.
		eventually(t, func(c *assert.CollectT) { require.NoError(c, manager.Drain(standby.deadline())) })
	})
}
