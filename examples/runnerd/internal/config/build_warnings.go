package config

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RunnerContainer is the name of the runner's container in a pod template.
const RunnerContainer = "runner"

// runnerNames are what other tools call the runner's container, and its images.
var runnerNames = []string{"actions-runner", "github-runner", "tfc-agent", "scalr-agent", "agent", "agent-runner", "tf-runner"}

func (b *builder) warnf(key, format string, args ...any) {
	at := b.file.places.find(key)
	b.warnings = append(b.warnings, Mistake{File: b.file.path, Line: at.line, Key: at.key, Problem: fmt.Sprintf(format, args...)})
}

// checkRunnerContainer finds a container that was meant to be the runner, and would run beside a stock one.
func (b *builder) checkRunnerContainer(key string, containers []corev1.Container, r Runner) {
	if slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == RunnerContainer }) {
		return
	}
	for i, c := range containers {
		repository, _, _ := strings.Cut(strings.ReplaceAll(path.Base(c.Image), "@", ":"), ":")
		switch key := item(key, i) + ".name"; {
		case slices.ContainsFunc(slices.Concat(r.Setup, r.Sidecars), func(own Container) bool { return own.Name == c.Name }):
		case r.DockerInDocker != nil && (c.Name == "docker" || c.Name == "copy-externals"):
		case c.Image == "" || c.Image == r.Image || slices.Contains(runnerNames, c.Name) || slices.Contains(runnerNames, repository):
			b.addf(key, "is %q, so this container would run beside a stock runner: name it %s", clip(c.Name), RunnerContainer)
		default:
			b.warnf(key, "is %q, so this container runs beside the runner: if it is the runner, name it %s", clip(c.Name), RunnerContainer)
		}
	}
}

var variableReference = regexp.MustCompile(`\$\{?[A-Za-z_]\w*\}?`)

// warnIfUnexpanded passes over what a runner's own shell may expand.
func (d *decoder) warnIfUnexpanded(key, value string, line int) {
	last, _, _ := strings.Cut(key[strings.LastIndex(key, ".")+1:], "[")
	found := variableReference.FindString(value)
	if found == "" || slices.Contains([]string{"command", "args", "ready", "content", "pattern"}, last) ||
		last != "image" && !strings.HasPrefix(found, "${") {
		return
	}
	d.file.warnings = append(d.file.warnings, Mistake{
		File: d.file.path, Line: line, Key: key, Problem: fmt.Sprintf("holds %s, but no variable is expanded in this file: write its value", clip(found)),
	})
}
