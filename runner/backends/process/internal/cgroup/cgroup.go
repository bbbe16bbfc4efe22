// Package cgroup gives each runner control groups of its own, of version 1 or 2, within
// the part of the hierarchy that this process was given. It moves no process itself.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The controllers in use.
const (
	CPU    = "cpu"
	Memory = "memory"
)

// Host is where a machine shows its control groups.
type Host struct {
	// Root is where they are mounted, and Membership the file that lists this process's.
	Root, Membership string
}

// Local is this machine.
var Local = Host{Root: "/sys/fs/cgroup", Membership: "/proc/self/cgroup"}

// Parent is a group in which this process can make others.
type Parent struct {
	// Dir is the group, and Home the one that this process is in.
	Dir, Home  string
	controller string
	unified    bool
}

// Find returns where groups with controller can be made, or says why there is no such place.
func (h Host) Find(controller string) (Parent, error) {
	membership, err := os.ReadFile(h.Membership)
	if err != nil {
		return Parent{}, errors.New("this system has no control groups")
	}
	p := Parent{controller: controller}
	for line := range strings.Lines(string(membership)) {
		switch part := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(part) < 3:
		case slices.Contains(strings.Split(part[1], ","), controller):
			p.Home, p.unified = filepath.Join(h.Root, controller, part[2]), false
		case part[1] == "" && p.Home == "":
			p.Home, p.unified = filepath.Join(h.Root, part[2]), true
		}
	}
	// In version 2 a group that has processes cannot hand controllers on, unless it is the root.
	if p.Dir = p.Home; p.unified && !p.has("cgroup.subtree_control") {
		if p.Dir = filepath.Dir(p.Home); p.Home == h.Root || !isDelegated(p.Dir) || !p.has("cgroup.controllers") {
			return Parent{}, fmt.Errorf("%s is not in a group that was delegated with the %s controller", p.Home, controller)
		}
	}
	if p.Home == "" || !isWritable(p.Dir) || !isWritable(filepath.Join(p.Home, "cgroup.procs")) {
		return Parent{}, fmt.Errorf("this process may write no group of the %s controller", controller)
	}
	return p, nil
}

func (p Parent) has(list string) bool {
	text, _ := os.ReadFile(filepath.Join(p.Dir, list))
	return slices.Contains(strings.Fields(string(text)), p.controller)
}

// Limit makes the group at dir, which lies in p, and gives it a share of so many cores or a limit of so many bytes.
func (p Parent) Limit(dir string, amount float64) error {
	if p.unified && !p.has("cgroup.subtree_control") {
		if err := os.WriteFile(filepath.Join(p.Dir, "cgroup.subtree_control"), []byte("+"+p.controller), 0o644); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	set := func(file string, value float64) error {
		return os.WriteFile(filepath.Join(dir, file), strconv.AppendInt(nil, int64(value), 10), 0o644)
	}
	switch {
	case p.controller == CPU && p.unified:
		return set("cpu.weight", min(max(amount*100, 1), 10000))
	case p.controller == CPU:
		return set("cpu.shares", min(max(amount*1024, 2), 262144))
	case p.unified:
		_ = set("memory.swap.max", 0) // A kernel need not account for swap.
		return set("memory.max", amount)
	default:
		err := set("memory.limit_in_bytes", amount)
		_ = set("memory.memsw.limit_in_bytes", amount)
		return err
	}
}

// MemoryKills returns how many of a group's processes the kernel has killed for memory, if it counts them.
func MemoryKills(dir string) (kills int, known bool) {
	for _, file := range []string{"memory.events", "memory.oom_control"} {
		text, _ := os.ReadFile(filepath.Join(dir, file))
		for line := range strings.Lines(string(text)) {
			if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
				kills, err := strconv.Atoi(count)
				return kills, err == nil
			}
		}
	}
	return 0, false
}

// Remove deletes a group that has no processes, with any that were made in it.
func Remove(dir string) error {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = Remove(filepath.Join(dir, entry.Name())) // If it stays, so does dir.
		}
	}
	if err := os.Remove(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
