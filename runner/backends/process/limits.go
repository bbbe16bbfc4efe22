package process

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/cgroup"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// limit is one resource of a template, and where it is enforced.
type limit struct {
	parent cgroup.Parent
	amount float64
}

// limits are those of a runner that this host can enforce.
type limits struct {
	all []limit
	// memory is zero unless it is enforced.
	memory int64
}

// limitsOf also says why it leaves any out.
func limitsOf(t runner.Template) (found limits, unenforced error) {
	add := func(field, controller string, amount float64) bool {
		if amount <= 0 {
			return false
		}
		parent, err := cgroup.Local.Find(controller)
		if err != nil {
			unenforced = errors.Join(unenforced, fmt.Errorf("%s is not enforced: %w", field, err))
			return false
		}
		found.all = append(found.all, limit{parent, amount})
		return true
	}
	add("CPU", cgroup.CPU, t.CPU)
	if add("Memory", cgroup.Memory, float64(t.Memory)) {
		found.memory = t.Memory
	}
	if unenforced != nil {
		unenforced = invalid("On Linux, delegate a control group to the Manager: under systemd, with Delegate=yes and DelegateSubgroup=manager.", unenforced)
	}
	return found, unenforced
}

// groups returns the control groups of the named runner. In version 2 both resources have the same.
func (ls limits) groups(name string) (groups []supervisor.Group) {
	for _, l := range ls.all {
		groups = append(groups, supervisor.Group{Dir: filepath.Join(l.parent.Dir, name), Home: l.parent.Home})
	}
	return slices.Compact(groups)
}

func (ls limits) apply(name string) error {
	for _, l := range ls.all {
		if err := l.parent.Limit(filepath.Join(l.parent.Dir, name), l.amount); err != nil {
			return fmt.Errorf("make the runner's control group: %w", err)
		}
	}
	return nil
}

// addMemoryFacts adds what the instance's control groups know of kills for memory.
func (r record) addMemoryFacts(instance *runner.Instance) {
	if instance.Facts.MemoryLimit = r.MemoryLimit; r.MemoryLimit == 0 {
		return
	}
	for _, dir := range r.Cgroups {
		if kills, known := cgroup.MemoryKills(dir); known {
			instance.Facts.OOMKilled = new(kills > 0)
			if kills > 0 && instance.Exit != nil && instance.Exit.Code != 0 {
				instance.Problem = &runner.Diagnosis{
					Cause:   runner.CauseOutOfMemory,
					Message: fmt.Sprintf("the kernel killed a process of the runner for memory; its limit is %d MiB", r.MemoryLimit>>20),
				}
			}
			return
		}
	}
}

// removeGroups deletes the control groups of an instance whose processes are dead.
func (d instanceDir) removeGroups() (err error) {
	r, _ := d.readRecord()
	for _, dir := range r.Cgroups {
		if filepath.Base(dir) == filepath.Base(string(d)) {
			err = errors.Join(err, cgroup.Remove(dir))
		}
	}
	return err
}
