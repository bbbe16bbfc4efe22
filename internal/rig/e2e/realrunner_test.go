//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

// realImage returns an image with GitHub's own runner, laid out as the official one.
func realImage(t testing.TB) string {
	contents := testbed.RunnerImage(t)
	built.Lock()
	defer built.Unlock()
	if built.realImage == "" {
		built.realImage = testbed.NewRegistry(lasting{t}, testbed.RegistryConfig{}).Push(t, testbed.Name("actions-runner"), contents)
		lasting{t}.Cleanup(func() { untag(built.realImage) })
	}
	return built.realImage
}

func TestRealRunnerRunsAJobUnderTheDaemon(t *testing.T) {
	release := testbed.Runner(t)
	t.Parallel()
	for name, kind := range map[string]string{"process": onProcess, "user": onProcess, "docker": onDocker, "kubernetes": onKubernetes} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGitHubBed(newBed(t, kind))
			backend, template, uid := backendConfig(g.site, ""), "", "1001"
			switch name {
			case "process":
				backend = fmt.Sprintf("process: {dir: %q, install: %q}", filepath.Join(g.Dir, "runners"), release)
				if uid = fmt.Sprint(os.Geteuid()); uid == "0" {
					uid = fmt.Sprint(nobody)
				}
			case "user":
				if os.Geteuid() != 0 {
					t.Skip("needs root")
				}
				account, err := user.Lookup("nobody")
				require.NoError(t, err)
				require.NoError(t, os.Chmod(filepath.Dir(g.Dir), 0o755))
				backend, uid = fmt.Sprintf("process: {dir: %q, install: %q, user: nobody}", filepath.Join(g.Dir, "runners"), release), account.Uid
			default:
				template = fmt.Sprintf("image: %q", realImage(t))
			}
			d := newDaemon(t, fmt.Sprintf(`
name: %s
listen: 127.0.0.1:0
pools:
  - name: %s
    max: 1
    provider: {github: {url: %q, tokenEnv: GITHUB_TOKEN, scaleSet: linux}}
    backend: {%s}
    runner: {%s}
`, g.Manager, poolName, g.URL+"/acme", backend, template))
			if name != "user" {
				d.bed = g.bed
			}
			d.start()

			id := g.queue(1, githubtest.Job{Steps: []string{
				`echo $((6 * 7)) >answer`,
				`echo "user $(id -u) read $(cat answer) in $GITHUB_REPOSITORY; config: ${ACTIONS_RUNNER_INPUT_JITCONFIG:-hidden}"`,
			}})[0]
			g.await("the job has ended", func() bool {
				require.Empty(t, d.status().Pool(poolName).Failures)
				return g.service.Job(id).Status == "completed"
			})
			job := g.service.Job(id)
			assert.Equal(t, "success", job.Conclusion)
			assert.Contains(t, job.Log, "Z user "+uid+" read 42 in acme/app; config: hidden\n")

			g.awaitClean()
			pool := d.status().Pool(poolName)
			assert.Empty(t, pool.Failures)
			assert.Equal(t, runner.HealthOK, pool.Health)
			d.drain()
		})
	}
}
