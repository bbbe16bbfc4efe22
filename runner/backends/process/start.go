package process

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

const loopback = "127.0.0.1"

// Start implements [runner.Backend]. It returns once the command runs or has
// failed to. The name must come from [runner.Owner.NewName].
func (b *Backend) Start(ctx context.Context, spec runner.Spec) (runner.Instance, error) {
	if err := b.start(ctx, spec); err != nil {
		return runner.Instance{}, explain("start "+spec.Name, err)
	}
	return b.Lookup(ctx, spec.Ref)
}

func (b *Backend) start(ctx context.Context, spec runner.Spec) error {
	dir, ok := b.dir(spec.Ref)
	if !ok {
		return invalid("Name runners with Owner.NewName.", fmt.Errorf("the name is not one of pool %q", spec.Owner.Pool))
	}
	if err := errors.Join(ctx.Err(), validate(spec.Template)); err != nil {
		return err
	}
	defer b.announce(spec.Ref)
	if err := makePrivate(b.config.Dir); err != nil {
		return err
	}
	err := os.Mkdir(string(dir), 0o700)
	repeated := errors.Is(err, fs.ErrExist)
	if err != nil && !repeated {
		return err
	}
	lock, err := dir.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.release()
	if s, err := dir.snapshot(); err != nil || s.tried || s.alive {
		return err
	}
	if repeated {
		if err := dir.clearWorkspace(ctx); err != nil {
			return err
		}
	}
	launched, err := b.create(ctx, dir, spec)
	if err != nil && !launched && dir.stoppedAt().IsZero() {
		_ = dir.remove(context.WithoutCancel(ctx)) // Remove tries again.
		b.release(spec.Name)
	}
	return err
}

// create fills a locked directory and launches its supervisor.
func (b *Backend) create(ctx context.Context, dir instanceDir, spec runner.Spec) (launched bool, err error) {
	// Held from here on, so that the instance counts as pending only while this process lives.
	alive, err := makeFIFO(dir.path(supervisor.AliveFile))
	if err != nil {
		return false, err
	}
	defer alive.Close()
	control, err := makeFIFO(dir.path(supervisor.ControlFile))
	if err != nil {
		return false, err
	}
	defer control.Close()

	launch, err := b.prepare(ctx, dir, spec)
	if err != nil {
		return false, err
	}
	return true, b.launch(ctx, dir, spec.Name, launch, alive, control)
}

// prepare writes the instance's record and workspace, and returns what to run in it.
func (b *Backend) prepare(ctx context.Context, dir instanceDir, spec runner.Spec) (*supervisor.Launch, error) {
	err := checkFreeSpace(b.config.Dir, b.config.MinFreeBytes)
	if err != nil && b.stock.discard() {
		err = checkFreeSpace(b.config.Dir, b.config.MinFreeBytes)
	}
	if err != nil {
		return nil, err
	}
	user, err := lookupAccount(b.config.User)
	if err != nil {
		return nil, err
	}
	r := record{Format: formatVersion, Owner: spec.Owner, CreatedAt: time.Now(), Labels: spec.Labels}
	limits, _ := limitsOf(spec.Template) // The preflight names those that are not enforced.
	groups := limits.groups(spec.Name)
	for _, group := range groups {
		r.Cgroups = append(r.Cgroups, group.Dir)
	}
	r.MemoryLimit = limits.memory
	env := environment(dir, spec, user)
	if spec.Port != 0 {
		port, err := b.reservePort(spec.Name)
		if err != nil {
			return nil, err
		}
		env[runner.EnvPort] = strconv.Itoa(port)
		r.Address = net.JoinHostPort(loopback, env[runner.EnvPort])
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(dir.path(recordFile), append(data, '\n'), 0o600); err != nil {
		return nil, err
	}
	if err := limits.apply(spec.Name); err != nil {
		return nil, err
	}
	if err := b.buildWorkspace(ctx, dir, spec, user.other); err != nil {
		return nil, err
	}
	args := commandLine(spec.Template)
	program, err := findProgram(args, dir.path(workDir), env["PATH"])
	if err != nil {
		return nil, err
	}
	launch := &supervisor.Launch{
		Path: []byte(program), Dir: []byte(dir.path(workDir)), Args: asBytes(args), Secrets: asBytes(spec.SecretValues()),
		User: user.other, MaxLogBytes: b.logBytes(spec), Groups: groups,
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		launch.Env = append(launch.Env, []byte(name+"="+env[name]))
	}
	return launch, ctx.Err()
}

// logBytes keeps more for a runner that was started for one job, since its output may be that job's result.
func (b *Backend) logBytes(spec runner.Spec) int64 {
	if spec.Labels.Job != "" {
		return cmp.Or(b.config.MaxLogBytes, defaultJobLogBytes)
	}
	return cmp.Or(b.config.MaxLogBytes, defaultLogBytes)
}

func asBytes(texts []string) [][]byte {
	converted := make([][]byte, len(texts))
	for i, text := range texts {
		converted[i] = []byte(text)
	}
	return converted
}

// launch starts the supervisor, and waits until it has tried the command.
func (b *Backend) launch(ctx context.Context, dir instanceDir, name string, launch *supervisor.Launch, alive, control *os.File) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer ours.Close()
	env := []string{"GOMAXPROCS=1"}
	for _, variable := range []string{"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"} { // This program may not load without them.
		if value, ok := os.LookupEnv(variable); ok {
			env = append(env, variable+"="+value)
		}
	}
	child, err := startSelf([]string{supervisor.Name, name}, &os.ProcAttr{
		Dir: string(dir), Env: env, Files: []*os.File{theirs, theirs, theirs, alive, control},
	})
	theirs.Close()
	if err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	b.mu.Lock()
	if earlier := b.supervisors[name]; earlier != nil {
		go earlier.Wait() //nolint:errcheck // It died before it tried the command.
	}
	b.supervisors[name] = child
	b.mu.Unlock()

	defer context.AfterFunc(ctx, func() { _ = ours.SetDeadline(time.Now()) })()
	_ = json.NewEncoder(ours).Encode(launch) // If the supervisor has died, what it said tells more.
	said, err := bufio.NewReaderSize(io.LimitReader(ours, 2048), 64).ReadString(supervisor.Ready)
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if state, _, err := supervisor.ReadState(string(dir)); err != nil || !state.EndedAt.IsZero() {
		return err
	}
	if strings.Contains(said, syscall.ENOSPC.Error()) {
		return fmt.Errorf("the supervisor could not write its record: %w", syscall.ENOSPC)
	}
	return fmt.Errorf("the supervisor died as it began, saying %q", strings.TrimSpace(said))
}

// reservePort returns a port that is free now, and that no other runner was promised.
func (b *Backend) reservePort(name string) (int, error) {
	for {
		listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
		if err != nil {
			return 0, fmt.Errorf("pick a port: %w", err)
		}
		defer listener.Close() // Only on return, so that no port is offered twice.
		port := listener.Addr().(*net.TCPAddr).Port
		b.mu.Lock()
		taken := slices.Contains(slices.Collect(maps.Values(b.ports)), port)
		if !taken {
			b.ports[name] = port
		}
		b.mu.Unlock()
		if !taken {
			return port, nil
		}
	}
}
