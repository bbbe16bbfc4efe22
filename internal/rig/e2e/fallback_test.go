//go:build linux

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

var outage = flag.Duration("outage", 0, "the least time for which the link to the cluster is cut")

// throughProxy points a kubeconfig at a proxy to its cluster.
func throughProxy(t testing.TB, kubeconfig string) (proxy *testbed.Proxy) {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	require.NoError(t, err)
	for _, cluster := range config.Clusters {
		server, err := url.Parse(cluster.Server)
		require.NoError(t, err)
		proxy = testbed.NewProxy(t, "tcp", server.Hostname()+":"+cmp.Or(server.Port(), "443"))
		cluster.Server, cluster.TLSServerName = "https://"+proxy.Address, server.Hostname()
	}
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))
	return proxy
}

func TestRealRunnersFallBackToDockerWhileTheClusterIsCutOff(t *testing.T) {
	testbed.Runner(t)
	t.Parallel()
	g, host := newGitHubBed(newBed(t, onKubernetes)), newBed(t, onDocker)
	host.Manager = g.Manager
	link := throughProxy(t, g.Kubeconfig)
	d := newDaemon(t, fmt.Sprintf(`
name: %s
listen: 127.0.0.1:0
pools:
  - name: %s
    max: 4
    provider: {github: {url: %q, tokenEnv: GITHUB_TOKEN, scaleSet: linux}}
    runner: {image: %q}
    backends:
      - {name: cluster, %s}
      - {name: host, %s}
`, g.Manager, poolName, g.URL+"/acme", realImage(t), backendConfig(g.site, ""), backendConfig(host.site, "")))
	d.start()

	var jobs []int64
	// run queues a job, and returns its runner once that has been given a backend.
	run := func(job githubtest.Job) (placed runner.RunnerStatus) {
		queued := time.Now()
		id := g.queue(1, job)[0]
		jobs = append(jobs, id)
		g.await("the job has a runner", func() bool { return g.service.Job(id).Runner != "" })
		for _, r := range d.status().Pool(poolName).Runners {
			if r.Name == g.service.Job(id).Runner {
				placed = r
			}
		}
		require.NotEmpty(t, placed.Timeline)
		t.Logf("job %d: its runner was ordered on %s after %v", id, placed.Backend, placed.Timeline[0].Time.Sub(queued).Round(time.Millisecond))
		return placed
	}
	short := githubtest.Job{Steps: []string{"sleep 1"}}
	assert.Equal(t, "cluster", run(githubtest.Job{Hold: true}).Backend)

	link.Cut()
	restoreAt := time.Now().Add(*outage)
	assert.Equal(t, "host", run(short).Backend)
	d.kill()
	d.start()
	for again := true; again; again = time.Now().Before(restoreAt) {
		placed := run(short)
		assert.Equal(t, "host", placed.Backend)
		assert.Equal(t, "backend cluster cannot be reached", placed.Placement)
	}
	assert.Equal(t, runner.HealthDegraded, d.status().Pool(poolName).Health)
	g.service.Finish(jobs[0])

	link.Restore()
	g.await("the cluster is back", func() bool { return d.status().Pool(poolName).Backends[0].Problem == nil })
	assert.Equal(t, "cluster", run(short).Backend)
	for _, id := range jobs {
		g.await("the job has ended", func() bool { return g.service.Job(id).Status == "completed" })
		assert.Equal(t, "success", g.service.Job(id).Conclusion)
	}
	g.awaitClean()
	host.awaitNothingLeft()
	d.drain()
}
