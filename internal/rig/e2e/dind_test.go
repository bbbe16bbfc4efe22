//go:build linux

package e2e

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/mount"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// A privileged container cannot start on every machine that runs these tests, so the
// daemon gets the few rights that it needs in place of all.
var daemonCapabilities = []string{"SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH"}

// daemonEntrypoint makes writable what is so in a privileged container.
const daemonEntrypoint = `#!/bin/sh
for dir in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do mount -o remount,bind,rw "$dir"; done
PATH=$PATH:/usr/sbin:/sbin exec "$@" --iptables=false --ip-forward=false --bridge=none --oom-score-adjust=0
`

// runcWithoutConsole keeps the daemon from granting its containers /dev/console, which a pod itself lacks.
const runcWithoutConsole = `#!/bin/sh
for arg; do
	[ "$last" != --bundle ] || sed -i 's/{"allow":true,"type":"c","major":5,"minor":1,"access":"rwm"},//' "$arg/config.json"
	last=$arg
done
PATH=/usr/bin:/usr/sbin:/sbin exec runc "$@"
`

func installed(t *testing.T, programs ...string) (paths []string) {
	for _, program := range programs {
		found, err := exec.LookPath(program)
		require.NoError(t, err)
		paths = append(paths, found)
	}
	return paths
}

// unprivilegedBackend returns a backend that swaps the privilege of the sidecar "docker" for daemonCapabilities.
func (b *bed) unprivilegedBackend() (runner.Backend, error) {
	if b.Kind == onDocker {
		return docker.New(docker.Config{Customize: func(_ context.Context, _ runner.Spec, c *docker.Container) error {
			if host := &c.HostConfig; host.Privileged {
				host.Privileged, host.CapAdd = false, daemonCapabilities
				host.SecurityOpt, host.MaskedPaths, host.ReadonlyPaths = []string{"seccomp=unconfined", "apparmor=unconfined"}, []string{}, []string{}
				host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeVolume, Target: "/var/lib/docker"})
			}
			return nil
		}})
	}
	b.namespace.Relax(b.t)
	config := b.namespace.Config()
	config.Customize = func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
		daemon := &pod.Spec.InitContainers[slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == "docker" })]
		daemon.SecurityContext = &corev1.SecurityContext{
			Capabilities:    &corev1.Capabilities{},
			SeccompProfile:  &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined},
			AppArmorProfile: &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined},
		}
		for _, name := range daemonCapabilities {
			daemon.SecurityContext.Capabilities.Add = append(daemon.SecurityContext.Capabilities.Add, corev1.Capability(name))
		}
		daemon.VolumeMounts = append(daemon.VolumeMounts, corev1.VolumeMount{Name: "docker-data", MountPath: "/var/lib/docker"})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "docker-data"})
		return nil
	}
	return kubernetes.New(config)
}

func TestRealJobRunsAContainerInDockerInDocker(t *testing.T) {
	testbed.Runner(t)
	onGitHub(t, func(t *testing.T, g githubBed) {
		registry := testbed.NewRegistry(t, testbed.RegistryConfig{})
		contents := testbed.RunnerImage(t)
		contents.Programs = installed(t, "docker")
		daemon := testbed.Image{
			Entrypoint: []string{"/entrypoint"},
			Files: map[string][]byte{
				"/entrypoint": []byte(daemonEntrypoint), "/usr/local/bin/runc": []byte(runcWithoutConsole), "/etc/group": []byte("root:x:0:\n"),
			},
			Dirs: []string{"/run"}, Links: map[string]string{"/var/run": "../run"},
			Programs: installed(t, "docker", "dockerd", "containerd", "containerd-shim-runc-v2", "runc"),
		}

		preset := github.DockerInDocker()
		require.True(t, preset.Sidecars[0].Privileged)
		preset.Image, preset.Sidecars[0].Image = registry.Push(t, "runner", contents), registry.Push(t, "dind", daemon)
		t.Cleanup(func() { untag(preset.Image, preset.Sidecars[0].Image) })
		backend, err := g.unprivilegedBackend()
		require.NoError(t, err)
		if closer, ok := backend.(*docker.Backend); ok {
			t.Cleanup(func() { assert.NoError(t, closer.Close()) })
		}
		g.pool.Runner, g.pool.Backend = preset, backend
		m := g.run(g.pool)

		id := g.queue(1, githubtest.Job{Steps: []string{
			`tar -C / -c bin/busybox | docker import - tool; echo 6 >question`,
			`docker run --rm --network none -v "$PWD:/work" -v /home/runner/externals:/externals tool /bin/busybox sh -c \
				'read n </work/question && test -d /externals/node* && echo $((n * 7)) >/work/answer'`,
			`echo "user $(id -u) read $(cat answer)"`,
		}})[0]
		g.await("the job has ended", func() bool {
			for _, failure := range m.Status().Pool(poolName).Failures {
				t.Fatalf("%s\n%s\n%s", failure.Message, strings.Join(failure.LogTail, "\n"), g.service.Job(id).Log)
			}
			return g.service.Job(id).Status == "completed"
		})
		job := g.service.Job(id)
		assert.Equal(t, "success", job.Conclusion, job.Log)
		assert.Contains(t, job.Log, "Z user 1001 read 42\n")
		g.awaitClean()
	}, onDocker, onKubernetes)
}
