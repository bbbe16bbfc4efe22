package cgroup_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/runnerkit/runnerkit/runner/backends/process/internal/cgroup"
)

// unifiedHost lays plain files out as version 2 does, with this process in a subgroup of a service.
func unifiedHost(t *testing.T, controllers string) (host cgroup.Host, service string) {
	host.Root, host.Membership = t.TempDir(), filepath.Join(t.TempDir(), "cgroup")
	service = filepath.Join(host.Root, "runnerd.service")
	require.NoError(t, os.MkdirAll(service+"/manager", 0o755))
	for path, text := range map[string]string{
		host.Membership: "0::/runnerd.service/manager\n", service + "/cgroup.controllers": controllers, service + "/manager/cgroup.procs": "",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return host, service
}

func TestVersion2GroupsAreMadeBesideTheManagerInADelegatedGroup(t *testing.T) {
	host, service := unifiedHost(t, "cpu memory pids\n")
	if os.Geteuid() == 0 {
		_, err := host.Find(cgroup.Memory)
		require.ErrorContains(t, err, "delegated", "root keeps out of a group that is systemd's")
		if err := unix.Setxattr(service, "user.delegate", []byte("1"), 0); err != nil {
			t.Skipf("cannot mark a directory: %v", err)
		}
	}
	group := filepath.Join(service, "runner")
	for controller, amount := range map[string]float64{cgroup.CPU: 1.5, cgroup.Memory: 1 << 30} {
		parent, err := host.Find(controller)
		require.NoError(t, err)
		require.Equal(t, service, parent.Dir)
		require.NoError(t, parent.Limit(group, amount))
	}
	for file, want := range map[string]string{"cpu.weight": "150", "memory.max": "1073741824", "memory.swap.max": "0"} {
		got, err := os.ReadFile(filepath.Join(group, file))
		require.NoError(t, err)
		assert.Equal(t, want, string(got), file)
	}
	require.NoError(t, os.WriteFile(group+"/memory.events", []byte("max 9\noom 3\noom_kill 2\noom_group_kill 0\n"), 0o644))
	kills, known := cgroup.MemoryKills(group)
	assert.True(t, known)
	assert.Equal(t, 2, kills)
}

func TestAControllerThatWasNotDelegatedIsNamed(t *testing.T) {
	host, _ := unifiedHost(t, "pids\n")
	_, err := host.Find(cgroup.CPU)
	assert.ErrorContains(t, err, "the cpu controller")
}
