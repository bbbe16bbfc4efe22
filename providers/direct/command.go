package direct

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// Command is a job that is its runner's own command.
type Command struct {
	// Args are the program and its arguments, which no shell reads. They replace
	// the image's entrypoint and the pool's command; the pool's Args follow them.
	Args []string
	// Env, Secrets and Files are laid over the pool's, as in [runner.Template].
	// The paths of files are relative to the directory in [runner.EnvFiles].
	Env     map[string]string
	Secrets map[string]registration.Secret
	Files   []runner.File
	// Image, CPU and Memory, if set, replace the pool's, as far as its [CommandsConfig]
	// allows. The command takes that much of a budget.
	Image  string
	CPU    float64
	Memory int64
	// Output gets the command's standard output and error as they come, with secrets
	// redacted. It is written only by the goroutine that called Run. Nil discards them.
	// It may fall 1 GiB behind; all but 1 MiB of that waits in a temporary file.
	Output io.Writer

	// Pool and Labels select the pool: it has this name, if one is given, and all
	// these labels. Of several, the one with the least work for its size is chosen.
	Pool   string
	Labels []string
	// Name stands for the job in status and events. It defaults to the program.
	Name string
	// Metadata reaches the instance and its events. It must hold no secret, and at most 4 KiB.
	Metadata map[string]string
}

// Result is what is known of a command that has ended.
type Result struct {
	// Pool and Runner say where the command ran. Runner is empty if it got none.
	Pool, Runner string
	// ExitCode is the exit status, or 128 plus a signal's number, or -1 if there is none.
	ExitCode int
	// StartedAt and EndedAt are the backend's times, zero if unknown.
	StartedAt, EndedAt time.Time
	// OutputErr says why Output may lack a part. It does not fail the command.
	// It matches [runner.ErrOutputDropped] if a limit was passed.
	OutputErr error
}

// commandState is what passes between a command's caller and its provider.
type commandState struct {
	template runner.Template
	// running is closed once runner is set.
	running chan struct{}
	runner  runner.Runner
	// record is set, if at all, before the job ends.
	record *runner.Record
	output *output // Nil if the caller wants none.

	// inherited says that the command was submitted to an earlier Manager, and swept that a sweep has named its runner.
	inherited, swept bool
	// keep is how long the result of a detached command is kept after endedAt.
	keep    time.Duration
	endedAt time.Time
}

// Run waits for a fresh runner, runs cmd on it, and returns when it has ended and
// its output is written. If ctx ends first, Run returns at once, and the command
// gets SIGTERM, and is killed after the pool's StopGrace: by default 30 seconds.
//
// The error is nil only if the command exited with status 0. If the command or
// its runner failed, it matches a [*runner.Diagnosis] with [errors.As]. Otherwise
// it matches ctx's error, [runner.ErrInvalid], [runner.ErrNoCapacity] for a full
// queue, [runner.ErrStandby] or [runner.ErrStopped]. With the last two, a command
// that has a [Result.Runner] may still be running, for the next Manager to adopt.
func (d *Dispatcher) Run(ctx context.Context, cmd Command) (Result, error) {
	result := Result{ExitCode: -1}
	j, err := cmd.job(new(fields.List))
	if err != nil {
		return result, err
	}
	if ctx.Err() != nil {
		return result, contextError(ctx)
	}
	c := j.command
	if cmd.Output != nil {
		c.output = newOutput(ctx, cmd.Output)
		defer c.output.close()
	}
	if err := d.submit(j); err != nil {
		return result, err
	}
	// Not a select here, so that a writer which blocks cannot keep the command alive.
	defer context.AfterFunc(ctx, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		j.cancel(contextError(ctx))
	})()

	select {
	case <-c.running:
	case <-j.done:
	}
	if c.output != nil && isClosed(c.running) {
		result.OutputErr = c.output.copy(c.runner, j.done)
	}
	<-j.done
	return j.describeEnd(result)
}

// describeEnd adds to result what is known of j, a command that has ended.
func (j *job) describeEnd(result Result) (Result, error) {
	c := j.command
	result.Pool, result.Runner = j.pool.owner.Pool, c.runner.Name
	if j.seat != nil {
		result.Runner = j.seat.name
	}
	if c.record != nil {
		instance := c.record.Instance
		result.StartedAt, result.EndedAt = instance.StartedAt, instance.EndedAt
		if instance.Exit != nil {
			result.ExitCode = instance.Exit.Code
		}
	}
	return result, j.err
}

func (cmd Command) job(mistakes *fields.List) (*job, error) {
	cmd.validate(mistakes)
	if cmd.Name == "" && len(cmd.Args) > 0 {
		cmd.Name = cmd.Args[0]
	}
	j := newJob(commands, cmd.Name, cmd.Pool, cmd.Labels, cmd.Metadata)
	j.validate(mistakes)
	j.command = &commandState{
		template: runner.Template{
			Command: slices.Clone(cmd.Args), Env: maps.Clone(cmd.Env), Secrets: maps.Clone(cmd.Secrets), Files: slices.Clone(cmd.Files),
			Image: cmd.Image, CPU: cmd.CPU, Memory: cmd.Memory,
		},
		running: make(chan struct{}),
	}
	return j, mistakes.Err()
}

// validate refuses what the Manager would. There it would be a failed start, and
// one caller's mistake would slow the pool for all.
func (cmd Command) validate(mistakes *fields.List) {
	if len(cmd.Args) == 0 || cmd.Args[0] == "" {
		mistakes.Addf("Args", "names no program: give it first, then its arguments")
	}
	validateSize(mistakes, "", cmd.CPU, cmd.Memory)
	for i, arg := range cmd.Args {
		if strings.ContainsRune(arg, 0) {
			mistakes.Addf(fmt.Sprintf("Args[%d]", i), "holds a NUL byte: pass binary data in Files")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		validateVariable(mistakes, "Env", name, cmd.Env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(cmd.Secrets)) {
		validateVariable(mistakes, "Secrets", name, cmd.Secrets[name].Reveal())
		if _, both := cmd.Env[name]; both {
			mistakes.Addf("Secrets", "has a name that Env has too: keep one")
		}
	}
	for i, file := range cmd.Files {
		field := fmt.Sprintf("Files[%d].", i)
		if !fs.ValidPath(file.Path) || file.Path == "." || strings.ContainsRune(file.Path, 0) {
			mistakes.Addf(field+"Path", "is %q: give a relative path like \"dir/name\"", file.Path)
		}
		if file.Content != "" && !file.Secret.IsZero() {
			mistakes.Addf(field+"Secret", "is set beside the content: keep one")
		}
		for _, name := range file.PathEnv {
			validateVariable(mistakes, field+"PathEnv", name, "")
		}
	}
}

func validateVariable(mistakes *fields.List, field, name, value string) {
	switch shown, _, _ := strings.Cut(name, "="); { // What follows the sign may be a secret.
	case name == "" || strings.ContainsAny(name, "= \t\r\n\x00"):
		mistakes.Addf(field, "the name that begins %.40q is no variable's: use letters, digits and underscores", shown)
	case name == runner.EnvName || name == runner.EnvFiles || name == runner.EnvPort:
		mistakes.Addf(field, "%s is set by the backend: remove it", name)
	case strings.ContainsRune(value, 0):
		mistakes.Addf(field, "the value of %s holds a NUL byte: pass binary data in Files", name)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
