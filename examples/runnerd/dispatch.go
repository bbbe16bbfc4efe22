package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

// noExitStatus says, as with env and docker run, that the fault was not the command's.
const noExitStatus = exitStatus(125)

// jobCommand returns a command that takes a pool and a command line.
func jobCommand(name, short string) (*cobra.Command, *client) {
	cmd, c := poolCommand(name, short)
	cmd.Use += " -- COMMAND [ARGUMENT...]"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 || args[0] == "" {
			return fmt.Errorf("name a pool and a command, as in: %s tools -- make test", cmd.CommandPath())
		}
		return nil
	}
	return cmd, c
}

func execCommand() *cobra.Command {
	cmd, c := jobCommand("exec", "Run a command on a fresh runner of a direct pool")
	variables := cmd.Flags().StringArrayP("env", "e", nil, "a variable for the command, as `NAME=VALUE`")
	request, flags := api.CommandRequest{Env: map[string]string{}}, cmd.Flags()
	flags.StringVar(&request.Image, "image", "", "an image that the pool allows, in place of its own")
	flags.Func("cpu", "the `cores` for the command, up to the pool's maxCpu", func(text string) error {
		return (*config.Cores)(&request.CPU).UnmarshalText([]byte(text))
	})
	flags.Func("memory", "the `size` of its memory, up to the pool's maxMemory", func(text string) error {
		return (*config.Size)(&request.Memory).UnmarshalText([]byte(text))
	})
	flags.StringVar(&request.ID, "id", "", "let the command outlive this call under that ID, or with no command, attach to it")
	flags.BoolVar(&request.Detach, "detach", false, "return once the command with --id is queued")
	flags.BoolVar(&request.Cancel, "cancel", false, "stop the command with --id")
	needsCommand := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if request.ID != "" && len(args) == 1 && args[0] != "" {
			return nil
		}
		return needsCommand(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Args = args[1:]
		for _, variable := range *variables {
			name, value, ok := strings.Cut(variable, "=")
			if !ok {
				return errors.New("--env has no =: write NAME=VALUE")
			}
			request.Env[name] = value
		}
		job, err := c.submit(cmd.Context(), poolPath(args[0], "commands"), request)
		if err != nil {
			return failJob(cmd, api.EndFrame(-1, err).End)
		}
		defer job.Close()
		for {
			f := job.next()
			if f.End != nil {
				return failJob(cmd, f.End)
			}
			if _, err := cmd.OutOrStdout().Write(f.Output); err != nil {
				return err
			}
		}
	}
	return cmd
}

// failJob explains an ending that is no success, and returns its exit status.
func failJob(cmd *cobra.Command, end *api.Ending) error {
	if end.Error == "" {
		return nil
	}
	if end.OutputError != "" && end.OutputError != end.Error && end.ExitCode >= 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), printable(end.OutputError))
	}
	if d := end.Diagnosis; d == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), printable(end.Error))
	} else {
		if end.ExitCode >= 0 {
			d.LogTail = nil // The output has just been shown.
		}
		printDiagnosis(cmd.ErrOrStderr(), d)
	}
	if end.ExitCode > 0 {
		return exitStatus(end.ExitCode)
	}
	return noExitStatus
}

func leaseCommand() *cobra.Command {
	cmd, c := jobCommand("lease", "Run a command here while it holds a server runner of a direct pool")
	key := cmd.Flags().String("key", "", "wait until no other lease has this key, such as the name of a state")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		job, err := c.submit(ctx, poolPath(args[0], "leases"), api.LeaseRequest{Key: *key})
		if err != nil {
			return failJob(cmd, api.EndFrame(-1, err).End)
		}
		defer job.Close()
		first := job.next()
		if first.Grant == nil {
			return failJob(cmd, first.End)
		}
		held, lose := context.WithCancel(ctx)
		defer lose()
		ended := make(chan *api.Ending, 1)
		go func() { ended <- job.next().End; lose() }()

		err = useLease(held, cmd, first.Grant, args[1:])
		exit, exited := errors.AsType[*exec.ExitError](err)
		switch {
		case held.Err() != nil:
			return cmp.Or(failJob(cmd, <-ended), error(noExitStatus))
		case exited:
			// The runner may still be at work, so it is interrupted, and not released.
			return exitStatus(max(exit.ExitCode(), 1))
		case err != nil:
			return failJob(cmd, api.EndFrame(-1, err).End)
		}
		_, _, err = call[struct{}](ctx, c, http.MethodDelete, "/api/leases/"+url.PathEscape(first.Grant.Runner))
		return failJob(cmd, api.EndFrame(-1, err).End)
	}
	return cmd
}

// useLease runs args with the runner's address and the caller's credentials.
func useLease(ctx context.Context, cmd *cobra.Command, g *api.Grant, args []string) error {
	dir, err := os.MkdirTemp("", "runnerd-lease")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	child := exec.CommandContext(ctx, args[0], args[1:]...)
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.Stdin, child.Stdout, child.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	child.Env = append(os.Environ(), runner.EnvName+"="+g.Runner, "RUNNERKIT_ADDRESS="+g.Address)
	for variable, text := range map[string]string{mtls.EnvCAFile: g.CA, mtls.EnvCertificateFile: g.Certificate, mtls.EnvKeyFile: g.Key} {
		path := filepath.Join(dir, variable)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
		child.Env = append(child.Env, variable+"="+path)
	}
	return child.Run()
}

// remoteJob is the reading end of a [stream].
type remoteJob struct {
	io.Closer
	frames *json.Decoder
}

func (c *client) submit(ctx context.Context, path string, request any) (*remoteJob, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	resp, err := c.open(ctx, http.MethodPost, path, body)
	if err != nil {
		return nil, err
	}
	return &remoteJob{Closer: resp.Body, frames: json.NewDecoder(resp.Body)}, nil
}

// next turns a broken connection into an ending. It skips frames of unknown kinds.
func (j *remoteJob) next() (f api.Frame) {
	for f.Output == nil && f.Grant == nil && f.End == nil {
		if err := j.frames.Decode(&f); err != nil {
			return api.EndFrame(-1, fmt.Errorf("the connection to the daemon has ended: %w", err))
		}
	}
	return f
}
