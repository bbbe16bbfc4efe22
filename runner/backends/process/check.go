package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// ValidateTemplate implements [runner.TemplateValidator].
func (abilities) ValidateTemplate(t runner.Template) error { return validate(t) }

func validate(t runner.Template) error {
	const noContainers = "needs containers, which a process has none of: remove it, or use Docker or Kubernetes"
	var mistakes fields.List
	if len(t.Setup) > 0 {
		mistakes.Addf("Setup", noContainers)
	}
	if len(t.Sidecars) > 0 {
		mistakes.Addf("Sidecars", noContainers)
	}
	for i, file := range t.Files {
		if !isInside(file.Path) {
			mistakes.Addf(fmt.Sprintf("Files[%d].Path", i), "is %q: give a relative path without .., and use PathEnv to find the file", file.Path)
		}
	}
	validateVolumes(&mistakes, t.Volumes)
	refuseNUL := func(field string, texts ...string) {
		if strings.ContainsRune(strings.Join(texts, ""), 0) {
			mistakes.Addf(field, "holds a NUL byte, which no process can be given: remove it")
		}
	}
	refuseNUL("Command", t.Command...)
	refuseNUL("HostCommand", t.HostCommand...)
	refuseNUL("Args", t.Args...)
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		refuseNUL("Env["+name+"]", name, t.Env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(t.Secrets)) {
		refuseNUL("Secrets["+name+"]", name, t.Secrets[name].Reveal())
	}
	return mistakes.Err()
}

func validateVolumes(mistakes *fields.List, volumes []runner.Volume) {
	for i, volume := range volumes {
		field := fmt.Sprintf("Volumes[%d]", i)
		if !isInside(volume.Name) || filepath.Base(volume.Name) != volume.Name {
			mistakes.Addf(field+".Name", "is %q: give a DNS label", volume.Name)
		}
		if volume.Path == "" {
			continue
		}
		if !isInside(volume.Path) {
			mistakes.Addf(field+".Path", "is %q: a process has no mounts, so give a path relative to its working directory, without ..", volume.Path)
			continue
		}
		for _, other := range volumes[:i] {
			if other.Path != "" && (contains(other.Path, volume.Path) || contains(volume.Path, other.Path)) {
				mistakes.Addf(field+".Path", "overlaps that of volume %q: keep the two apart", other.Name)
			}
		}
	}
}

// isInside reports whether path names something below the directory that it is relative to.
func isInside(path string) bool {
	return filepath.IsLocal(path) && filepath.Clean(path) != "." && !strings.ContainsRune(path, 0)
}

// contains reports whether path is dir or lies in it, by their text alone.
func contains(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// Check implements [runner.BackendChecker]. It starts nothing.
func (a abilities) Check(_ context.Context, spec runner.Spec) []runner.Check {
	var checks []runner.Check
	add := func(name, action string, err error) {
		checks = append(checks, runner.Check{Name: name, Problem: runner.Diagnose(explain(action, err))})
	}
	add("the template suits a process", "check the template", validate(spec.Template))
	nearest := nearestExisting(a.config.Dir)
	add("the directory is private and writable", "check Dir", cmp.Or(ignoreMissing(checkPrivate(a.config.Dir)), checkWritable(nearest)))
	add("the disk has room", "check Dir", checkFreeSpace(nearest, a.config.MinFreeBytes))
	if spec.CPU > 0 || spec.Memory > 0 {
		_, err := limitsOf(spec.Template)
		add("the runners' CPU and memory are enforced", "check the limits", err)
		checks[len(checks)-1].Warning = err != nil
	}
	if a.config.User != "" {
		user, err := lookupAccount(a.config.User)
		add("runners can be given their user", "check User", err)
		if user.other != nil {
			add("the runners' user can list every directory above its own", "check Dir", a.checkAncestors(nearest, user))
			checks[len(checks)-1].Warning = checks[len(checks)-1].Problem != nil // Other programs need only enter them.
		}
	}
	if a.config.Install != "" {
		_, err := os.ReadDir(a.config.Install)
		if err != nil {
			err = invalid(hintInstall, err)
		}
		add("the install can be read", "check Install", err)
	}
	add("the command can be run", "check the command", a.checkCommand(spec.Template))
	// Registration may yet supply a command, and an emulator may run a foreign one.
	last := &checks[len(checks)-1]
	last.Warning = last.Problem != nil && (len(commandLine(spec.Template)) == 0 || last.Problem.Cause == runner.CauseWrongArchitecture)
	return checks
}

func (b *Backend) checkCommand(t runner.Template) error {
	// With no Install the working directory is empty, as is one that does not exist.
	work := cmp.Or(b.config.Install, filepath.Join(b.config.Dir, workDir))
	program, err := findProgram(commandLine(t), work, searchPath(t))
	if err != nil {
		return err
	}
	if architecture, _ := supervisor.Architecture(program); architecture != "" && architecture != runtime.GOARCH {
		return &runner.Error{
			Kind: runner.ErrInvalid, Cause: runner.CauseWrongArchitecture,
			Err: fmt.Errorf("%s is built for %s, and this host is %s", program, architecture, runtime.GOARCH),
		}
	}
	return nil
}

// checkAncestors names the highest directory, down to nearest, that user cannot list.
func (b *Backend) checkAncestors(nearest string, user account) error {
	dir, err := filepath.EvalSymlinks(nearest)
	if err != nil {
		return err
	}
	var blocked error
	for isDir := nearest == b.config.Dir; ; dir, isDir = filepath.Dir(dir), false {
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		mode := info.Mode()
		if isDir {
			mode = widened(mode)
		}
		if mode>>permissionShift(info, user.other)&0o5 != 0o5 {
			blocked = invalid("Run chmod o+rx on it, or move Dir: GitHub's runner lists every directory above its own.",
				fmt.Errorf("the user %s cannot list %s", user.name, dir))
		}
		if dir == filepath.Dir(dir) {
			return blocked
		}
	}
}

func nearestExisting(path string) string {
	for filepath.Dir(path) != path {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		path = filepath.Dir(path)
	}
	return path
}

func checkWritable(dir string) error {
	trial, err := os.MkdirTemp(dir, "runnerkit-check-")
	if err != nil {
		return err
	}
	return os.Remove(trial)
}
