package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

var githubRecipe = newRecipe("github", githubPool)

// githubPool runs the provider's own default command, ./run.sh.
func githubPool(s site) (runner.Pool, error) {
	client, err := github.NewClient(github.Config{URL: s.URL + "/acme", Token: registration.FromValue(githubtest.DefaultToken)})
	if err != nil {
		return runner.Pool{}, err
	}
	return runner.Pool{
		Provider: client.ScaleSet("linux"), IdleTimeout: -1,
		// The process backend runs runners as the user of the tests.
		Runner: runner.Template{Env: map[string]string{"RUNNER_ALLOW_RUNASROOT": "1"}},
	}, nil
}

// githubBed is a bed with a fake GitHub.
type githubBed struct {
	*bed
	service *githubtest.Server
	pool    runner.Pool
}

func onGitHub(t *testing.T, test func(*testing.T, githubBed), kinds ...string) {
	onBackends(t, func(t *testing.T, b *bed) { test(t, newGitHubBed(b)) }, kinds...)
}

func newGitHubBed(b *bed) githubBed {
	return serveGitHub(b, githubtest.Config{}, func(*http.Request) {})
}

// serveGitHub shows each request to see before it is served.
func serveGitHub(b *bed, config githubtest.Config, see func(*http.Request)) githubBed {
	config.SessionTimeout = 2 * time.Second
	g := githubBed{bed: b, service: githubtest.NewServer(config)}
	b.t.Cleanup(g.service.Close)
	b.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		see(r)
		g.service.ServeHTTP(w, r)
	}))
	pool, err := githubPool(b.site)
	require.NoError(b.t, err)
	g.pool = b.complete(pool, b.backend)
	return g
}

func (g githubBed) queue(n int, job githubtest.Job) []int64 {
	job.Labels = []string{"linux"}
	return g.service.Queue(slices.Repeat([]githubtest.Job{job}, n)...)
}

func (g githubBed) awaitService(what string, done func(githubtest.Record) bool) {
	g.t.Helper()
	err := g.service.Wait(g.ctx(), done)
	require.NoError(g.t, err, "waiting until %s: %+v", what, g.service.Record())
}

func (g githubBed) awaitDone(jobs int) {
	g.t.Helper()
	g.awaitService(fmt.Sprint(jobs, " jobs are done"), func(r githubtest.Record) bool { return r.Done+r.Killed >= jobs })
}

// awaitClean waits until the pool is empty on both sides, and checks that no job was harmed.
func (g githubBed) awaitClean() {
	g.t.Helper()
	g.awaitService("no registration is left", func(r githubtest.Record) bool { return len(r.Runners) == 0 })
	g.awaitNothingLeft()
	record := g.service.Record()
	assert.Zero(g.t, record.Killed, "jobs killed")
	assert.Empty(g.t, record.Runners)
	assert.Empty(g.t, record.Mistakes)
}

func TestGitHubJobsRunAndAFailedOneIsReported(t *testing.T) {
	onGitHub(t, func(t *testing.T, g githubBed) {
		g.pool.Max = 2
		m := g.run(g.pool)
		g.queue(2, githubtest.Job{})
		failing := g.queue(1, githubtest.Job{Name: "lint", Fail: true, Output: []string{"3 problems found"}})[0]
		g.awaitDone(3)

		pool := g.awaitPool(m, "the pool is empty", func(p runner.PoolStatus) bool { return len(p.Runners) == 0 && p.Desired == 0 })
		require.Len(t, pool.Failures, 1)
		failure := pool.Failures[0]
		assert.Equal(t, runner.CauseJobFailed, failure.Cause)
		assert.Equal(t, g.service.Job(failing).Runner, failure.Runner)
		assert.Equal(t, "lint", failure.Job.Name)
		assert.Contains(t, failure.LogTail, "3 problems found")
		g.awaitClean()

		require.NoError(t, m.Drain(g.ctx()))
		assert.Empty(t, g.service.Record().ScaleSets[0].Listener, "the message session is closed")
	})
}

func TestGitHubJobsOutliveAKilledManager(t *testing.T) {
	onGitHub(t, func(t *testing.T, g githubBed) {
		first := g.spawn(githubRecipe)
		held := g.queue(2, githubtest.Job{Hold: true})
		g.awaitService("both jobs run", func(r githubtest.Record) bool { return r.Running == 2 })
		first.kill()

		// With no Manager, one job ends and another comes. The dead one had also just registered a runner.
		g.service.Finish(held[0])
		g.awaitDone(1)
		g.queue(1, githubtest.Job{})
		require.NoError(t, g.service.AddRunner("orgs/acme", g.owner().NewName(), g.service.Record().ScaleSets[0].ID))

		second := g.spawn(githubRecipe)
		g.awaitDone(2)
		survivor := g.service.Job(held[1]).Runner
		pool := g.awaitPool(second, "the busy runner is adopted", func(p runner.PoolStatus) bool {
			return slices.ContainsFunc(p.Runners, func(r runner.RunnerStatus) bool { return r.Name == survivor && r.State == runner.StateBusy })
		})
		assert.Empty(t, pool.Failures)

		// The job lasts well into the drain.
		time.AfterFunc(2*time.Second, func() { g.service.Finish(held[1]) })
		second.drain()
		assert.Equal(t, "success", g.service.Job(held[1]).Conclusion)
		g.awaitClean()
	})
}

func TestGitHubPoolNamesAnInvalidPodTemplateAndRecovers(t *testing.T) {
	onGitHub(t, func(t *testing.T, g githubBed) {
		g.namespace.Relax(t)
		withSpec := func(spec corev1.PodSpec) runner.Pool {
			config, pool := g.namespace.Config(), g.pool
			config.PodTemplate.Spec = spec
			backend, err := kubernetes.New(config)
			require.NoError(t, err)
			pool.Backend = backend
			return pool
		}
		preflight := func(pool runner.Pool) (problems string) {
			m, err := g.newManager(pool, t.Output())
			require.NoError(t, err)
			for _, check := range m.Preflight(g.ctx()) {
				if check.Problem != nil {
					problems += check.Problem.Message + "\n"
				}
			}
			return problems
		}
		copyStep := func(policy corev1.ContainerRestartPolicy) runner.Pool {
			return withSpec(corev1.PodSpec{InitContainers: []corev1.Container{{
				Name: "copy", Image: g.Image, Command: []string{"cp", "-r", imageHome + "/externals", "/tmp"}, RestartPolicy: &policy,
			}}})
		}
		invalid := withSpec(corev1.PodSpec{Containers: []corev1.Container{{
			Name: "runner", VolumeMounts: []corev1.VolumeMount{{Name: "undefined", MountPath: "/data"}},
		}}})
		assert.Contains(t, preflight(invalid), `Not found: "undefined"`)
		assert.Contains(t, preflight(copyStep(corev1.ContainerRestartPolicyOnFailure)), "restartPolicy")
		assert.Contains(t, preflight(copyStep(corev1.ContainerRestartPolicyAlways)), "copy")

		m := g.run(invalid)
		g.queue(2, githubtest.Job{})
		pool := g.awaitPool(m, "the pool backs off, and counts no runner", func(p runner.PoolStatus) bool {
			return !p.RetryAt.IsZero() && len(p.Runners) == 0 && len(g.service.Record().Runners) == 0
		})
		assert.Equal(t, runner.HealthFailing, pool.Health)
		require.NotEmpty(t, pool.Failures)
		assert.Equal(t, runner.CauseInvalidSpec, pool.Failures[0].Cause)
		assert.Contains(t, pool.Failures[0].Message, `Not found: "undefined"`)

		require.NoError(t, m.UpdatePool(withSpec(corev1.PodSpec{})))
		g.awaitDone(2)
		g.awaitPool(m, "the pool is healthy", func(p runner.PoolStatus) bool { return p.Health == runner.HealthOK })
		g.awaitClean()
	}, onKubernetes)
}

// stickNext makes the pool's next runner one that never connects, and returns a function that waits for its name.
func (g githubBed) stickNext(pool *runner.Pool) (name func() string) {
	if g.Kind == onKubernetes {
		g.namespace.Relax(g.t) // Or the pod would be refused for its size, and not left waiting.
	}
	var stuck atomic.Pointer[string]
	pool.Prepare = func(_ context.Context, spec runner.Spec) (runner.Template, error) {
		switch {
		case !stuck.CompareAndSwap(nil, &spec.Name):
			return runner.Template{}, nil
		case g.Kind == onKubernetes:
			return runner.Template{CPU: 600, Sidecars: []runner.Container{{Name: "big", CPU: 400}}}, nil
		}
		return runner.Template{Command: []string{"sleep", "600"}}, nil
	}
	return func() string {
		g.await("a runner is stuck", func() bool { return stuck.Load() != nil })
		return *stuck.Load()
	}
}

func TestGitHubRunnerThatNeverStartsIsReplacedAtItsDeadline(t *testing.T) {
	onGitHub(t, func(t *testing.T, g githubBed) {
		stuck := g.stickNext(&g.pool)
		g.pool.StartTimeout = 8 * time.Second
		m := g.run(g.pool)
		job := g.queue(1, githubtest.Job{})[0]

		failures := g.awaitPool(m, "a start fails", func(p runner.PoolStatus) bool { return len(p.Failures) > 0 }).Failures
		failure := failures[len(failures)-1]
		assert.Equal(t, stuck(), failure.Runner)
		if g.Kind == onKubernetes {
			assert.Equal(t, runner.CauseUnschedulable, failure.Cause)
			assert.Regexp(t, `\b(1000|1k)\b`, failure.Message+" "+failure.Detail, "the pod's summed requests")
		} else {
			assert.Equal(t, runner.CauseNeverRegistered, failure.Cause)
		}

		g.pool.StartTimeout = patience // A loaded machine may need more.
		require.NoError(t, m.UpdatePool(g.pool))
		g.awaitDone(1)
		assert.NotEqual(t, stuck(), g.service.Job(job).Runner)
		g.awaitClean()
	}, onProcess, onKubernetes)
}

func TestGitHubPoolScalesDownPastAStuckRunnerThatIsNotFound(t *testing.T) {
	onGitHub(t, func(t *testing.T, g githubBed) {
		stuck := g.stickNext(&g.pool)
		g.pool.Min, g.pool.StartTimeout = 3, time.Hour
		m := g.run(g.pool)
		g.awaitPool(m, "two runners are idle", func(p runner.PoolStatus) bool { return p.Count(runner.StateIdle) == 2 })

		require.NoError(t, g.service.RemoveRunner(stuck()))
		g.pool.Min = 0
		require.NoError(t, m.UpdatePool(g.pool))
		g.awaitPool(m, "the others are gone", func(p runner.PoolStatus) bool {
			return !slices.ContainsFunc(p.Runners, func(r runner.RunnerStatus) bool { return r.Name != stuck() })
		})
		require.NoError(t, m.Drain(g.ctx()))
		g.awaitClean()
	}, onKubernetes)
}
