package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

const (
	exitKilled     = 137
	exitTerminated = 143
	// sampleTime allows for the engine, which samples once a second.
	sampleTime = 5 * time.Second
)

// execFailure matches what the init process, or without one the runtime, prints
// in place of a command that it cannot run. The engine reports nothing else.
var execFailure = regexp.MustCompile(`^(\[FATAL tini \(\d+\)\] exec .* failed|exec \S+|standard_init_linux\.go:\d+: exec user process caused): `)

func (e *engine) facts(image, architecture string, memory int64) runner.Facts {
	return runner.Facts{Image: image, ImageArchitecture: architecture, MemoryLimit: memory, Host: e.name, HostArchitecture: e.architecture}
}

func (e *engine) factsOf(c *inspected) runner.Facts {
	facts := e.facts(c.Config.Image, c.Architecture, c.HostConfig.Memory)
	// Older engines set the flag only when the container ends. Any engine can miss
	// the kernel's notice of the kill that ended it, so a bare kill rules nothing out.
	if c.State.OOMKilled || c.State.Status == container.StateExited && c.State.ExitCode != exitKilled {
		facts.OOMKilled = new(c.State.OOMKilled)
	}
	return facts
}

// memoryPeak returns zero where the engine does not say, as with cgroup v2.
func (e *engine) memoryPeak(ctx context.Context, id string) int64 {
	ctx, cancel := context.WithTimeout(ctx, sampleTime)
	defer cancel()
	stream, err := e.ContainerStats(ctx, id, client.ContainerStatsOptions{})
	if err != nil {
		return 0
	}
	defer stream.Body.Close()
	var stats container.StatsResponse
	if json.NewDecoder(stream.Body).Decode(&stats) != nil {
		return 0
	}
	return int64(stats.MemoryStats.MaxUsage)
}

// diagnose sets what the engine saw go wrong with a runner that has exited.
func (e *engine) diagnose(ctx context.Context, g group, c *inspected, instance *runner.Instance) {
	code, facts := c.State.ExitCode, instance.Facts
	obeyed := !instance.StoppedAt.IsZero() && (code == 0 || code == exitTerminated)
	switch {
	case obeyed:
	case facts.OOMKilled != nil && *facts.OOMKilled:
		victim, limit := "one of the runner's processes", "when its host ran out of memory"
		if code == exitKilled {
			victim, instance.Exit.Signal = "the runner", "SIGKILL"
		}
		if facts.MemoryLimit > 0 {
			limit = fmt.Sprintf("at its memory limit of %d MiB", facts.MemoryLimit>>20)
		}
		instance.Problem = &runner.Diagnosis{
			Cause: runner.CauseOutOfMemory, Message: "the kernel killed " + victim + " " + limit, Detail: "OOMKilled", Facts: facts,
		}
	case code != 0:
		if instance.Problem = e.execProblem(ctx, c, facts); instance.Problem == nil {
			instance.Problem = e.sidecarProblem(ctx, g, instance.EndedAt)
		}
	}
}

// execProblem explains a command that could not be run. The line must be the
// whole log, so that a job's output is not taken for it.
func (e *engine) execProblem(ctx context.Context, c *inspected, facts runner.Facts) *runner.Diagnosis {
	if code := c.State.ExitCode; code != 1 && code != 126 && code != 127 && code != 255 {
		return nil
	}
	lines := e.tail(ctx, c, 2)
	if len(lines) != 1 || !execFailure.MatchString(lines[0]) {
		return nil
	}
	d := &runner.Diagnosis{Cause: runner.CauseBadCommand, Message: "the image " + facts.Image + " cannot run the command", Detail: lines[0], Facts: facts}
	if causeIn(d.Detail) == runner.CauseWrongArchitecture {
		d.Cause, d.Message = runner.CauseWrongArchitecture, "the command is not a program for the host's "+facts.HostArchitecture
		if facts.ImageArchitecture != facts.HostArchitecture {
			d.Message = fmt.Sprintf("the image %s is for %s, but the host is %s", facts.Image, facts.ImageArchitecture, facts.HostArchitecture)
		}
	}
	return d
}

// sidecarProblem explains a sidecar that died while its runner ran, if there is
// one. ended is zero for a runner that still runs.
func (e *engine) sidecarProblem(ctx context.Context, g group, ended time.Time) *runner.Diagnosis {
	for _, p := range g.parts {
		if p.Role != containers.RoleSidecar || p.State != container.StateExited {
			continue
		}
		if c, err := e.inspect(ctx, p.ID); err == nil && (ended.IsZero() || parseTime(c.State.FinishedAt).Before(ended)) {
			return e.helperProblem(ctx, c)
		}
	}
	return nil
}

func hideIn(d *runner.Diagnosis, hide redact.Redactor) {
	d.Message, d.Detail = hide.String(d.Message), hide.String(d.Detail)
	for i, line := range d.LogTail {
		d.LogTail[i] = hide.String(line)
	}
}
