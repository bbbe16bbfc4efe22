//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

// releasedDaemon returns the path of runnerd as it was released. tree is from [testbed.Release].
func releasedDaemon(t testing.TB, tree string) string { return buildIn(t, tree, "./examples/runnerd") }

// userAgent overrides a default of the release, on which GitHub's runner aborts.
const userAgent = "GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT: acme/1"

// upgradedPool is a pool of three runners that one release leaves to the next.
type upgradedPool struct {
	*bed
	service soakService
	env     string
	// changed says that a default of the pool's runners has changed since the release, so the idle are replaced.
	changed bool
	// The job early ends while no daemon runs, and late under today's.
	early, late soakJob
	// idle has no job, and revision is that of the release's runners.
	idle, revision string
}

func TestTodaysDaemonTakesOverFromTheReleasedOne(t *testing.T) {
	tree := testbed.Release(t)
	onBackends(t, func(t *testing.T, b *bed) {
		config, root := fmt.Sprintf("name: %s\nlisten: 127.0.0.1:0\nlookInterval: 1s\npools:", b.Manager), "/"
		if b.Kind == onProcess {
			root = ""
		}
		pools := []*upgradedPool{
			{service: newSoakGitHub(t, "github"), env: userAgent + `, ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT: "1"`},
			{service: newSoakTerraform("terraform", false)},
		}
		if b.Kind == onProcess {
			pools = append(pools, &upgradedPool{service: newSoakScalr()}, &upgradedPool{service: newSoakGitHub(t, "defaults"), env: userAgent, changed: true})
		}
		for _, p := range pools {
			settings := p.service.pool(newFront(t, b.Kind, p.service).url)
			p.bed = new(*b)
			p.Pool = settings.Name
			t.Cleanup(p.clear)
			config += fmt.Sprintf(`
  - name: %s
    min: 3
    max: 3
    metadata: {team: red}
    provider: {%s}
    backend: {%s}
    runner:
      image: %q
      command: [%q, %s]
      env: {RUNNER_ALLOW_RUNASROOT: "1", %s}
      files: [{path: hello, content: world}]
      volumes: [{name: scratch, path: %sscratch}]`, p.Pool, settings.Provider, backendConfig(b.site, ""), cmp.Or(b.Image, "unused"), b.Program, settings.Role, p.env, root)
		}
		d := newDaemon(t, config)
		today := d.program
		d.bed, d.program = b, releasedDaemon(t, tree)
		d.start()
		for _, p := range pools {
			p.early, p.late = p.service.queue(0, true), p.service.queue(0, true)
		}
		for _, p := range pools {
			p.idle = p.awaitRunners(d, 2, 1)[0]
			p.revision = p.revisions()[p.idle]
			require.NotEmpty(t, p.revision)
		}

		d.kill()
		for _, p := range pools {
			p.finish(p.early)
		}
		d.program = today
		d.start()
		for _, p := range pools {
			if p.changed {
				p.await("the outdated runner is replaced", func() bool { return !slices.Contains(p.awaitRunners(d, 1, 2), p.idle) })
			} else {
				assert.Contains(t, p.awaitRunners(d, 1, 2), p.idle, "the idle runner of %s is kept", p.Pool)
				for name, revision := range p.revisions() {
					assert.Equal(t, p.revision, revision, "%s has the same settings as the release's runners", name)
				}
			}
			p.finish(p.late)
			p.finish(p.service.queue(0, false))
		}
		for _, pool := range d.status().Pools {
			assert.Empty(t, pool.Failures)
		}

		d.drain()
		assert.NotContains(t, string(d.readLog()[d.logStart:]), "level=ERROR")
		for _, p := range pools {
			p.awaitNothingLeft()
			assert.Empty(t, p.service.remains(true))
			assert.Empty(t, p.service.mistakes())
		}
	})
}

// awaitRunners waits until the pool has just these runners, and returns the names of the idle.
func (p *upgradedPool) awaitRunners(d *daemon, busy, idle int) (names []string) {
	p.await(fmt.Sprintf("%s has %d busy and %d idle runners", p.Pool, busy, idle), func() bool {
		pool := d.status().Pool(p.Pool)
		names = nil
		for _, r := range pool.Runners {
			if r.State == runner.StateIdle {
				names = append(names, r.Name)
			}
		}
		return len(names) == idle && pool.Count(runner.StateBusy) == busy && len(pool.Runners) == busy+idle
	})
	return names
}

// revisions maps each runner to the hash of its settings, by which a Manager keeps or replaces it.
func (p *upgradedPool) revisions() map[string]string {
	if p.Kind == onProcess { // The directory is the daemon's user's, and the backend refuses another's.
		return p.recordedRevisions()
	}
	instances, err := p.backend.List(p.ctx(), p.owner())
	require.NoError(p.t, err)
	revisions := map[string]string{}
	for _, instance := range instances {
		revisions[instance.Name] = instance.Labels.Revision
	}
	return revisions
}

func (p *upgradedPool) recordedRevisions() map[string]string {
	files, err := filepath.Glob(filepath.Join(p.Dir, "runners", p.owner().Prefix()+"*", "instance.json"))
	require.NoError(p.t, err)
	revisions := map[string]string{}
	for _, file := range files {
		var record struct{ Labels runner.Labels }
		text, err := os.ReadFile(file)
		require.NoError(p.t, err)
		require.NoError(p.t, json.Unmarshal(text, &record))
		revisions[filepath.Base(filepath.Dir(file))] = record.Labels.Revision
	}
	return revisions
}

// finish lets a job end, which it must in success.
func (p *upgradedPool) finish(job soakJob) {
	p.await("a job of "+p.Pool+" has started", func() bool { return job.fate().runner != "" })
	job.release()
	p.await("a job of "+p.Pool+" has ended", func() bool { return job.fate().ended })
	assert.False(p.t, job.fate().lost, "the job on %s was lost", job.fate().runner)
}

func TestTheReleasedManifestsTakeTodaysImage(t *testing.T) {
	tree := testbed.Release(t)
	onBackends(t, func(t *testing.T, b *bed) {
		const path = "/usr/local/bin/runnerd"
		ns, registry := b.namespace, testbed.NewRegistry(t, testbed.RegistryConfig{})
		ns.Relax(t) // The release's config has no pod template.
		image := func(program string) string {
			content, err := os.ReadFile(program)
			require.NoError(t, err)
			return registry.Push(t, testbed.Name("runnerd"), testbed.Image{Entrypoint: []string{path}, User: "65532:65532", Files: map[string][]byte{path: content}})
		}
		released, today := image(releasedDaemon(t, tree)), image(todaysDaemon(t))
		g := newGitHubBed(b)
		b.Manager, b.Pool = "acme", "linux"
		manifests, err := os.ReadFile(filepath.Join(tree, "examples/runnerd/deploy/kubernetes.yaml"))
		require.NoError(t, err)
		ns.Must(t, http.MethodPost, "secrets", "{metadata: {name: runnerd}, stringData: {api-token: the-api-token, github-token: "+githubtest.DefaultToken+"}}", nil)
		ns.Apply(t, strings.NewReplacer("registry.example/runnerd:latest", released, "https://github.com", b.URL,
			"max: 20\n", "max: 20\n        idleTimeout: 1s\n", // A brief job may leave a runner too many.
			"cpu: 1, memory: 2Gi", fmt.Sprintf("image: %q, env: {%s}", b.Image, userAgent)).Replace(string(manifests)))
		held := g.queue(1, githubtest.Job{Hold: true})[0]
		b.await("the job runs", func() bool { return g.service.Record().Running == 1 })

		deployment := "/apis/apps/v1/namespaces/" + ns.Name + "/deployments/runnerd"
		var current json.RawMessage
		b.await("the image is set", func() bool {
			ns.Must(t, http.MethodGet, deployment, "", &current)
			return ns.Do(http.MethodPut, deployment, strings.ReplaceAll(string(current), released, today), nil) == nil
		})
		var daemons corev1.PodList
		b.await("both replicas are today's", func() bool {
			daemons = corev1.PodList{}
			ns.Must(t, http.MethodGet, "pods?labelSelector=app.kubernetes.io/name=runnerd", "", &daemons)
			return len(daemons.Items) == 2 && !slices.ContainsFunc(daemons.Items, func(pod corev1.Pod) bool {
				return pod.Spec.Containers[0].Image != today || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready
			})
		})

		g.service.Finish(held)
		g.queue(1, githubtest.Job{})
		b.await("both jobs have ended, and their runners are gone", func() bool {
			objects, err := ns.Objects()
			require.NoError(t, err)
			record := g.service.Record()
			return record.Done == 2 && len(record.Runners) == 0 && !strings.Contains(strings.Join(objects, " "), b.owner().Prefix())
		})
		assert.Zero(t, g.service.Record().Killed)
		for _, pod := range daemons.Items {
			status := exec.Command(todaysDaemon(t), "status", "--addr", pod.Status.PodIP+":8080")
			status.Env = append(os.Environ(), "RUNNERD_TOKEN=the-api-token")
			output, err := status.CombinedOutput()
			assert.NoError(t, err, "the leader and the standby both answer: %s", output)
			assert.NotContains(t, ns.Log(t, pod.Name), `"level":"ERROR"`)
			ns.Must(t, http.MethodGet, "pods/"+pod.Name, "", &pod)
			assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
		}
	}, onKubernetes)
}
