package docker

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

const (
	firstProbePause   = 50 * time.Millisecond
	longestProbePause = time.Second
	// probeTimeout keeps one check that hangs from using up a sidecar's whole time.
	probeTimeout   = 30 * time.Second
	maxProbeOutput = 4 << 10
	// evidenceTime bounds the reading of a log for a wait whose own time has run out.
	evidenceTime = 2 * time.Second
)

func (e *engine) awaitSetup(ctx context.Context, s *step) error {
	wait := e.ContainerWait(ctx, s.id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case result := <-wait.Result:
		if result.StatusCode == 0 {
			return nil
		}
		return e.alive(ctx, s)
	case err := <-wait.Error:
		if ctx.Err() != nil {
			return e.giveUp(ctx, s, "the setup container "+s.Name+" was still running when the time to start ran out", "")
		}
		return explain("wait for the setup container "+s.Name, err)
	}
}

func (e *engine) awaitReady(ctx context.Context, s *step) error {
	patience, cancel := context.WithTimeout(ctx, s.ReadyTimeout)
	defer cancel()
	words := "its readiness check never returned"
	for pauses := retry.New(firstProbePause, longestProbePause); patience.Err() == nil; pauses.Sleep(patience) {
		code, output, err := e.probe(patience, s)
		switch {
		case err == nil && code == 0:
			return nil
		case err == nil && strings.HasPrefix(output, "OCI runtime exec failed") && causeIn(output) == runner.CauseBadCommand:
			return e.giveUp(ctx, s, "the sidecar "+s.Name+" cannot run its readiness check", strings.TrimSpace(output))
		case err == nil:
			words = strings.TrimSpace(fmt.Sprintf("its readiness check exited with code %d. %s", code, output))
		case patience.Err() == nil:
			words = "its readiness check failed: " + err.Error()
		}
		if err := e.alive(ctx, s); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return e.giveUp(ctx, s, "the sidecar "+s.Name+" was not ready when the time to start ran out", words)
	}
	return e.giveUp(ctx, s, fmt.Sprintf("the sidecar %s was not ready within %s", s.Name, s.ReadyTimeout), words)
}

// probe runs a sidecar's readiness check once.
func (e *engine) probe(ctx context.Context, s *step) (code int, output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	exec, err := e.ExecCreate(ctx, s.id, client.ExecCreateOptions{Cmd: s.Ready, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return 0, "", err
	}
	stream, err := e.ExecAttach(ctx, exec.ID, client.ExecAttachOptions{})
	if err != nil {
		return 0, "", err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	var text strings.Builder
	_, _ = stdcopy.StdCopy(&text, &text, io.LimitReader(stream.Reader, maxProbeOutput))
	if _, err := io.Copy(io.Discard, stream.Reader); err != nil {
		return 0, "", err
	}
	for {
		result, err := e.ExecInspect(ctx, exec.ID, client.ExecInspectOptions{})
		if err != nil || !result.Running {
			return result.ExitCode, text.String(), err
		}
		time.Sleep(firstProbePause) // The check closed its output before it exited.
	}
}

// giveUp explains why s, which still runs, is waited for no longer.
func (e *engine) giveUp(ctx context.Context, s *step, message, detail string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), evidenceTime)
	defer cancel()
	d := runner.Diagnosis{
		Cause: runner.CauseSidecarFailed, Message: message, Detail: detail,
		Facts: e.facts(s.request.Config.Image, s.architecture, s.request.HostConfig.Memory),
	}
	if c, err := e.inspect(ctx, s.id); err == nil {
		d.LogTail = e.tail(ctx, c, tailLines)
	}
	return failure(runner.ErrTemporary, d)
}

func (e *engine) sidecarsAlive(ctx context.Context, steps []*step) error {
	for _, s := range steps {
		if s.Role == containers.RoleSidecar {
			if err := e.alive(ctx, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// alive fails, and says why, if a started container no longer runs.
func (e *engine) alive(ctx context.Context, s *step) error {
	c, err := e.inspect(ctx, s.id)
	switch {
	case errdefs.IsNotFound(err), err == nil && c.going():
		return failure(runner.ErrTemporary, runner.Diagnosis{
			Cause: runner.CauseVanished, Message: "the container " + s.Name + " was removed while the runner started",
		})
	case err != nil:
		return explain("inspect the container "+s.Name, err)
	case c.State.Running:
		return nil
	default:
		return failure(runner.ErrTemporary, *e.helperProblem(ctx, c))
	}
}

// helperProblem explains the end of a setup container or a sidecar.
func (e *engine) helperProblem(ctx context.Context, c *inspected) *runner.Diagnosis {
	noun := "sidecar"
	if c.Role == containers.RoleSetup {
		noun = "setup container"
	}
	d := &runner.Diagnosis{
		Cause:   runner.CauseSidecarFailed,
		Message: fmt.Sprintf("the %s %s exited with code %d", noun, c.Part, c.State.ExitCode),
		Detail:  c.State.Error, LogTail: e.tail(ctx, c, tailLines), Facts: e.factsOf(c),
	}
	if c.State.OOMKilled {
		d.Message += ", out of memory"
		d.Hint = "Raise the memory of that container."
	}
	if len(d.LogTail) == 1 && d.Detail == "" {
		d.Detail = d.LogTail[0]
	}
	return d
}
