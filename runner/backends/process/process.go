// Package process runs runners as processes of this host, on Linux and macOS.
//
// Each runner gets a private directory, a minimal environment and a small
// supervisor, which keeps its log and records how it ended. Runners therefore
// outlive the Manager, even its kill -9, and the next Manager adopts them. The
// supervisor is the embedding program, started again: importing this package is
// all that takes, and the program's main function does not run there.
//
// This is no sandbox. A job can reach whatever its user can, and a template's CPU
// and Memory are enforced only on Linux, in a control group that this process may write.
//
// The package also has an [Elector] for Managers that share a host.
package process

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

const (
	defaultLogBytes    = 16 << 20
	defaultJobLogBytes = 256 << 20
	leastLogBytes      = 4 << 10
	defaultFreeBytes   = 256 << 20
)

// Config configures a [Backend]. The zero value works.
type Config struct {
	// Dir holds a directory for each runner, and the cache volumes. It is made if
	// missing, and only this process's user may be able to write to it. Pools and
	// Managers can share it. Empty means runnerkit-UID in [os.TempDir].
	Dir string
	// Install is a directory that is copied to be each runner's working directory,
	// where a command such as ./run.sh is found. Empty means an empty one.
	Install string
	// User is the name or ID of the account that runners run as; another than this
	// process's own needs root. Empty means this process's.
	User string
	// MaxLogBytes is how much of a runner's latest output is kept. Zero means 16 MiB,
	// or 256 MiB for a runner that was started for one job, such as a command.
	MaxLogBytes int64
	// MinFreeBytes is the free space in Dir under which no runner is started. Zero
	// means 256 MiB, and a negative number sets no floor.
	MinFreeBytes int64
}

// Backend is a [runner.Backend] whose instances are local processes. It runs no
// goroutine between calls, and needs no closing.
type Backend struct {
	config Config
	stock  *stock

	mu sync.Mutex
	// supervisors are this process's children that are not yet reaped, by runner name.
	supervisors map[string]*os.Process
	// ports are promised to runners that may not be listening yet, by runner name.
	ports   map[string]int
	watches map[*watch]struct{}
	sweptAt map[runner.Owner]time.Time
}

var _ runner.Backend = (*Backend)(nil)

// New returns a Backend, or every mistake in config. On a system other than
// Linux and macOS its error is [errors.ErrUnsupported].
func New(config Config) (*Backend, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	var mistakes fields.List
	config.Dir = absolute(&mistakes, "Dir", cmp.Or(config.Dir, defaultDir()))
	if config.Install != "" {
		config.Install = absolute(&mistakes, "Install", config.Install)
		if contains(config.Install, config.Dir) {
			mistakes.Addf("Install", "contains Dir, so each runner would get a copy of the others: keep the two apart")
		}
	}
	if strings.ContainsAny(config.User, ":\x00\n ") {
		mistakes.Addf("User", "is %q: give one account's name or ID, without a group", config.User)
	}
	if config.MaxLogBytes != 0 && config.MaxLogBytes < leastLogBytes {
		mistakes.Addf("MaxLogBytes", "is %d: give at least %d, or zero for the default", config.MaxLogBytes, leastLogBytes)
	}
	config.MinFreeBytes = cmp.Or(config.MinFreeBytes, defaultFreeBytes)
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	return &Backend{
		config: config, supervisors: map[string]*os.Process{}, ports: map[string]int{}, watches: map[*watch]struct{}{},
		sweptAt: map[runner.Owner]time.Time{}, stock: newStock(config),
	}, nil
}

func supported() error {
	if runtime.GOOS == "linux" || runtime.GOOS == "darwin" {
		return nil
	}
	return fmt.Errorf("package process needs Linux or macOS; on %s use Docker or Kubernetes: %w", runtime.GOOS, errors.ErrUnsupported)
}

func defaultDir() string { return filepath.Join(os.TempDir(), "runnerkit-"+strconv.Itoa(os.Geteuid())) }

func absolute(mistakes *fields.List, field, path string) string {
	abs, err := filepath.Abs(path)
	switch {
	case err != nil:
		mistakes.Addf(field, "cannot be resolved (%v): give an absolute path", err)
	case strings.ContainsRune(path, 0):
		mistakes.Addf(field, "holds a NUL byte: remove it")
	case strings.HasPrefix(path, "~"):
		mistakes.Addf(field, "begins with ~, which only a shell expands: give the full path")
	}
	return abs
}

// Describe implements [runner.Backend]. Its revision covers Install's path, but
// not what is in it.
func (b *Backend) Describe() runner.BackendInfo {
	revision := sha256.Sum256([]byte(b.config.Install + "\x00" + b.config.User))
	return runner.BackendInfo{
		Kind: "process", Location: b.config.Dir, Revision: fmt.Sprintf("%x", revision[:8]),
		Watcher: abilities{b}, Logs: abilities{b}, Checker: abilities{b}, Validator: abilities{b}, Surveyor: abilities{b},
	}
}

// abilities carries the optional methods, which are reached through Describe.
type abilities struct{ *Backend }

// dir returns ref's directory. Only a name that its owner made has one, which
// keeps every path inside Dir and every pool out of the others' runners.
func (b *Backend) dir(ref runner.Ref) (instanceDir, bool) {
	return instanceDir(filepath.Join(b.config.Dir, ref.Name)), ref.Owner.Owns(ref.Name)
}

// names returns the names of owner's instances, and of its directories that were set aside.
func (b *Backend) names(owner runner.Owner) (names, leftovers []string, err error) {
	if err := checkPrivate(b.config.Dir); err != nil {
		return nil, nil, ignoreMissing(err)
	}
	entries, err := os.ReadDir(b.config.Dir)
	if errors.Is(err, fs.ErrPermission) {
		grantOwner(b.config.Dir)
		entries, err = os.ReadDir(b.config.Dir)
	}
	prefix := owner.Prefix() // Owns hashes on each call, which other pools' entries are spared.
	for _, entry := range entries {
		switch name, aside := strings.CutSuffix(entry.Name(), leftoverSuffix); {
		case !entry.IsDir() || !strings.HasPrefix(name, prefix) || !owner.Owns(name):
		case aside:
			leftovers = append(leftovers, entry.Name())
		default:
			names = append(names, name)
		}
	}
	return names, leftovers, err
}

// List implements [runner.Backend].
func (b *Backend) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	names, leftovers, err := b.names(owner)
	if err != nil {
		return nil, explain("list runners", err)
	}
	b.sweep(ctx, owner, leftovers)
	var instances []runner.Instance
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		dir, _ := b.dir(runner.Ref{Owner: owner, Name: name})
		instance, err := dir.observe()
		if err == nil {
			instances = append(instances, instance)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, explain("list runners", err)
		}
	}
	return instances, nil
}

// Lookup implements [runner.Backend].
func (b *Backend) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	if err := ctx.Err(); err != nil {
		return runner.Instance{}, err
	}
	dir, ok := b.dir(ref)
	if !ok {
		return runner.Instance{}, notFound(ref)
	}
	instance, err := dir.observe()
	if errors.Is(err, fs.ErrNotExist) {
		return runner.Instance{}, notFound(ref)
	}
	instance.Facts.Host, _ = os.Hostname()
	return instance, explain("look up "+ref.Name, err)
}

// Stop implements [runner.Backend]. The signal goes to the runner's command
// alone, and not to its children.
func (b *Backend) Stop(ctx context.Context, ref runner.Ref, opts runner.StopOptions) error {
	dir, ok := b.dir(ref)
	if err := ctx.Err(); err != nil || !ok {
		return err
	}
	var first bool
	err := dir.withAccess(func() (err error) {
		first, err = dir.markStopped()
		return err
	})
	if err == nil && (first || opts.Again) {
		err = dir.withAccess(func() error { return dir.order(supervisor.Terminate) })
		b.announce(ref)
	}
	return explain("stop "+ref.Name, ignoreMissing(err))
}

// Remove implements [runner.Backend]. It returns once the runner's processes are dead.
// A directory that cannot be removed is set aside, and named in the error.
func (b *Backend) Remove(ctx context.Context, ref runner.Ref) error {
	dir, ok := b.dir(ref)
	if err := ctx.Err(); err != nil || !ok {
		return err
	}
	err := ignoreMissing(dir.destroy(ctx))
	if err == nil || isLeftBehind(err) {
		b.release(ref.Name)
		b.announce(ref)
		wake(b.stock.removed)
	}
	return explain("remove "+ref.Name, err)
}

// release frees what this process holds for a runner that is gone.
func (b *Backend) release(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if child := b.supervisors[name]; child != nil {
		// Brief, unless the directory was deleted under a live supervisor.
		go child.Wait() //nolint:errcheck // The outcome is in the directory.
	}
	delete(b.supervisors, name)
	delete(b.ports, name)
}
