package runner

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
)

const maxPartName = 30

// validate reports what no backend could run.
func (t Template) validate() error {
	var mistakes fields.List
	checkCommand(&mistakes, "", t.Command, t.Args)
	checkVariables(&mistakes, "", t.Env, t.Secrets)
	checkResources(&mistakes, "", t.CPU, t.Memory)
	if t.Port < 0 || t.Port > 65535 {
		mistakes.Addf("Port", "is %d: give a port from 1 to 65535", t.Port)
	}
	mistakes.Nest("Network", t.Network.Validate())
	for i, file := range t.Files {
		checkFile(&mistakes, fmt.Sprintf("Files[%d].", i), file)
	}
	for i, volume := range t.Volumes {
		prefix := fmt.Sprintf("Volumes[%d].", i)
		checkPartName(&mistakes, prefix+"Name", volume.Name)
		if volume.Path != "" {
			checkPath(&mistakes, prefix+"Path", volume.Path)
		}
	}
	for i, container := range t.Setup {
		t.checkContainer(&mistakes, fmt.Sprintf("Setup[%d].", i), container)
		if len(container.Ready) > 0 {
			mistakes.Addf(fmt.Sprintf("Setup[%d].Ready", i), "is only for sidecars: remove it, or make this a sidecar")
		}
	}
	for i, container := range t.Sidecars {
		t.checkContainer(&mistakes, fmt.Sprintf("Sidecars[%d].", i), container)
		if slices.ContainsFunc(t.Setup, func(c Container) bool { return c.Name == container.Name }) {
			mistakes.Addf(fmt.Sprintf("Sidecars[%d].Name", i), "%q is also a setup container's: give each its own", container.Name)
		}
	}
	return mistakes.Err()
}

// checkRepeats finds the repeats within one layer, which a merge could hide.
func checkRepeats(mistakes *fields.List, prefix string, t Template) {
	checkUnique(mistakes, prefix+"Files[%d].Path", t.Files, func(f File) string { return f.Path })
	checkUnique(mistakes, prefix+"Volumes[%d].Name", t.Volumes, func(v Volume) string { return v.Name })
	checkUnique(mistakes, prefix+"Setup[%d].Name", t.Setup, func(c Container) string { return c.Name })
	checkUnique(mistakes, prefix+"Sidecars[%d].Name", t.Sidecars, func(c Container) string { return c.Name })
}

func checkUnique[T any](mistakes *fields.List, field string, items []T, key func(T) string) {
	seen := make(map[string]bool, len(items))
	for i, item := range items {
		if k := key(item); seen[k] && k != "" {
			mistakes.Addf(fmt.Sprintf(field, i), "%q is repeated: keep one", k)
		} else {
			seen[k] = true
		}
	}
}

func checkCommand(mistakes *fields.List, prefix string, command, args []string) {
	if len(command) > 0 && command[0] == "" {
		mistakes.Addf(prefix+"Command", "begins with an empty word: name the program")
	}
	if slices.ContainsFunc(command, hasNUL) {
		mistakes.Addf(prefix+"Command", "holds a NUL byte: remove it")
	}
	if slices.ContainsFunc(args, hasNUL) {
		mistakes.Addf(prefix+"Args", "holds a NUL byte: remove it")
	}
}

func hasNUL(text string) bool { return strings.Contains(text, "\x00") }

func checkVariables(mistakes *fields.List, prefix string, env map[string]string, secrets map[string]registration.Secret) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		checkVariable(mistakes, prefix+"Env", name, env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		checkVariable(mistakes, prefix+"Secrets", name, secrets[name].Reveal())
		if _, both := env[name]; both {
			mistakes.Addf(prefix+"Secrets", "%q is also a plain variable: keep one", name)
		}
	}
}

func checkVariable(mistakes *fields.List, field, name, value string) {
	switch before, _, assigns := strings.Cut(name, "="); {
	case assigns:
		// What follows the sign may be a secret.
		mistakes.Addf(field, "the name that begins %q holds \"=\": give the name and the value apart", before)
	case name == "" || strings.ContainsAny(name, " \t\r\n\x00"):
		mistakes.Addf(field, "%q is no variable's name: write it like MY_SETTING", name)
	case name == EnvName || name == EnvFiles || name == EnvPort:
		mistakes.Addf(field, "%s is set by the backend: remove it", name)
	case hasNUL(value):
		mistakes.Addf(field, "the value of %s holds a NUL byte: give it as a file", name)
	}
}

func checkFile(mistakes *fields.List, prefix string, file File) {
	checkPath(mistakes, prefix+"Path", file.Path)
	if file.Content != "" && !file.Secret.IsZero() {
		mistakes.Addf(prefix+"Secret", "is set beside the content: keep one")
	}
	for _, name := range file.PathEnv {
		checkVariable(mistakes, prefix+"PathEnv", name, "")
	}
}

func checkPath(mistakes *fields.List, field, p string) {
	if p == "." || p == "/" || p != path.Clean(p) || hasNUL(p) || slices.Contains(strings.Split(p, "/"), "..") {
		mistakes.Addf(field, "%q is not a plain path: write it like \"dir/name\", with no \"..\" and no final slash", p)
	}
}

func checkPartName(mistakes *fields.List, field, name string) {
	foreign := func(r rune) bool { return notAlphanumeric(r) && r != '-' }
	if name == "" || len(name) > maxPartName || strings.Trim(name, "-") != name || strings.ContainsFunc(name, foreign) {
		mistakes.Addf(field, "%q is not valid: use 1 to %d lower-case letters, digits and inner hyphens", name, maxPartName)
	}
}

func (t Template) checkContainer(mistakes *fields.List, prefix string, c Container) {
	checkPartName(mistakes, prefix+"Name", c.Name)
	if c.Name == "runner" {
		mistakes.Addf(prefix+"Name", "\"runner\" is the runner's own: pick another")
	}
	checkCommand(mistakes, prefix, c.Command, c.Args)
	checkVariables(mistakes, prefix, c.Env, c.Secrets)
	checkResources(mistakes, prefix, c.CPU, c.Memory)
	checkDuration(mistakes, prefix+"ReadyTimeout", c.ReadyTimeout)
	for i, mount := range c.Mounts {
		field := fmt.Sprintf("%sMounts[%d].", prefix, i)
		if !slices.ContainsFunc(t.Volumes, func(v Volume) bool { return v.Name == mount.Volume }) {
			mistakes.Addf(field+"Volume", "no volume is named %q: add it to the volumes", mount.Volume)
		}
		if !path.IsAbs(mount.Path) {
			mistakes.Addf(field+"Path", "%q is not absolute: begin it with a slash", mount.Path)
		}
	}
}
