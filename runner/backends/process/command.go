package process

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// commandLine returns the program and its arguments, or nothing if t names no program.
func commandLine(t runner.Template) []string {
	switch {
	case len(t.HostCommand) > 0:
		return slices.Concat(t.HostCommand, t.Args)
	case len(t.Command) > 0:
		return slices.Concat(t.Command, t.Args)
	default:
		return nil
	}
}

// findProgram resolves args[0] as a shell in work would, with the runner's own PATH.
func findProgram(args []string, work, searchPath string) (string, error) {
	if len(args) == 0 {
		return "", badCommand("Set the runner's Command: a process has no image to take one from.", errors.New("the runner has no command"))
	}
	inWork := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(work, path)
	}
	if strings.Contains(args[0], "/") {
		if err := checkExecutable(inWork(args[0])); err != nil {
			return "", badCommand("Mend the command. A relative one is looked for in the runner's copy of the backend's Install.",
				fmt.Errorf("command %q: %w", args[0], err))
		}
		return inWork(args[0]), nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if path := inWork(filepath.Join(dir, args[0])); checkExecutable(path) == nil {
			return path, nil
		}
	}
	return "", badCommand("Install the program or give its path. Give each argument apart: no shell splits them.",
		fmt.Errorf("command %q is not found in the runner's PATH", args[0]))
}

func checkExecutable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return errors.New("not an executable file")
	}
	return nil
}

func badCommand(hint string, err error) error {
	return &runner.Error{Kind: runner.ErrInvalid, Cause: runner.CauseBadCommand, Hint: hint, Err: err}
}

func searchPath(t runner.Template) string {
	return cmp.Or(t.Env["PATH"], os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")
}

// environment returns all of a runner's variables but its port.
func environment(dir instanceDir, spec runner.Spec, user account) map[string]string {
	env := map[string]string{"PATH": searchPath(spec.Template), "HOME": dir.path(workDir), "TMPDIR": dir.path(tempDir)}
	for _, name := range []string{"LANG", "LC_ALL", "TZ", "USER", "LOGNAME"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	if user.name != "" {
		env["USER"], env["LOGNAME"] = user.name, user.name
	}
	maps.Copy(env, spec.Env)
	for name, secret := range spec.Secrets {
		env[name] = secret.Reveal()
	}
	for _, file := range spec.Files {
		for _, name := range file.PathEnv {
			env[name] = filepath.Join(dir.path(filesDir), file.Path)
		}
	}
	env[runner.EnvName], env[runner.EnvFiles] = spec.Name, dir.path(filesDir)
	return env
}

// account is who a runner runs as. The zero value is this process's user.
type account struct {
	name string
	// other is nil if no change of user is needed.
	other *supervisor.User
}

func lookupAccount(nameOrID string) (account, error) {
	if nameOrID == "" {
		return account{}, nil
	}
	lookup := user.Lookup
	if _, err := strconv.Atoi(nameOrID); err == nil {
		lookup = user.LookupId
	}
	found, err := lookup(nameOrID)
	if err != nil {
		return account{}, invalid("Create the account, or mend the backend's User.", err)
	}
	if found.Uid == strconv.Itoa(os.Geteuid()) {
		return account{name: found.Username}, nil
	}
	if os.Geteuid() != 0 {
		return account{}, invalid(hintUser, fmt.Errorf("only root can run a runner as %s", found.Username))
	}
	groups, err := found.GroupIds()
	if err != nil {
		return account{}, fmt.Errorf("find the groups of %s: %w", found.Username, err)
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseInt(text, 10, 64) // Signed, as "nobody" is -2 on macOS.
		if err != nil {
			return account{}, fmt.Errorf("read the IDs of %s: %w", found.Username, err)
		}
		ids = append(ids, uint32(id))
	}
	return account{name: found.Username, other: &supervisor.User{UID: ids[0], GID: ids[1], Groups: ids[2:]}}, nil
}
