package process_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/cgroup"
)

func TestMemoryIsEnforcedAndAKillForItIsNamed(t *testing.T) {
	t.Parallel()
	parent, err := cgroup.Local.Find(cgroup.Memory)
	if err != nil {
		t.Skip(err)
	}
	h, limits := newHost(t, process.Config{}), runner.Template{CPU: 0.5, Memory: 32 << 20}
	ref := h.start(shell("head -c 200000000 /dev/zero | tail").Merge(limits))
	ended, _ := h.finish(ref)
	require.NotNil(t, ended.Problem)
	assert.Equal(t, runner.CauseOutOfMemory, ended.Problem.Cause)
	assert.Equal(t, limits.Memory, ended.Facts.MemoryLimit)
	require.NoError(t, h.Remove(h.ctx, ref))
	assert.NoDirExists(t, filepath.Join(parent.Dir, ref.Name))

	ended, groups := h.finish(h.start(shell("cat /proc/self/cgroup; exit 1").Merge(limits)))
	assert.Contains(t, groups, ended.Name)
	assert.Nil(t, ended.Problem)
	assert.Equal(t, new(false), ended.Facts.OOMKilled)
}

func TestCheckWarnsOfLimitsThatAreNotEnforced(t *testing.T) {
	t.Parallel()
	if !unprivileged(t) {
		return
	}
	if _, err := cgroup.Local.Find(cgroup.Memory); err == nil {
		t.Skip("this user has a control group")
	}
	h := newHost(t, process.Config{})
	template := shell("echo ran").Merge(runner.Template{Memory: 1 << 30})
	var warnings []string
	for _, check := range h.Describe().Checker.Check(h.ctx, h.spec(template)) {
		if check.Warning {
			warnings = append(warnings, check.Problem.Message)
		}
	}
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "Memory is not enforced")
	assert.Equal(t, "ran\n", h.output(template))
}
