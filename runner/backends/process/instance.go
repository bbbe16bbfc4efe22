package process

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// The stored format of an instance's directory, with the files in package supervisor.
const (
	formatVersion = 1
	recordFile    = "instance.json"
	lockFile      = "lock"
	workDir       = "work"
	filesDir      = "files"
	tempDir       = "tmp"
)

// record is what a Manager knew when it started an instance. It holds no secret.
type record struct {
	Format    int           `json:"format"`
	Owner     runner.Owner  `json:"owner"`
	CreatedAt time.Time     `json:"createdAt"`
	Address   string        `json:"address,omitempty"`
	Labels    runner.Labels `json:"labels"`
	// Cgroups are the directories of its control groups, and MemoryLimit what they enforce.
	Cgroups     []string `json:"cgroups,omitempty"`
	MemoryLimit int64    `json:"memoryLimit,omitempty"`
}

func (r record) createdAt(dir fs.FileInfo) time.Time { return cmp.Or(r.CreatedAt, dir.ModTime()) }

// instanceDir is the path of the directory that holds all there is to know of an instance.
type instanceDir string

func (d instanceDir) path(name string) string { return filepath.Join(string(d), name) }

// readRecord returns the zero record for one that a crash left missing or cut short.
func (d instanceDir) readRecord() (record, error) {
	data, err := os.ReadFile(d.path(recordFile))
	if err != nil {
		return record{}, ignoreMissing(err)
	}
	var r record
	_ = json.Unmarshal(data, &r)
	if r.Format > formatVersion {
		return record{}, invalid("Run the newer release until its runners are gone.",
			fmt.Errorf("%s has format %d, and this release reads up to %d", d, r.Format, formatVersion))
	}
	return r, nil
}

// snapshot is the supervisor's side of an instance.
type snapshot struct {
	supervisor.State
	// tried means that the command may have run.
	tried bool
	// alive means that a supervisor, or a Start on its way to one, has yet to record an end.
	alive bool
}

func (d instanceDir) snapshot() (s snapshot, err error) {
	if s.State, s.tried, err = supervisor.ReadState(string(d)); err != nil || !s.EndedAt.IsZero() {
		return s, err
	}
	if s.alive, err = hasWriter(d.path(supervisor.AliveFile)); err != nil || s.alive {
		return s, err
	}
	// A supervisor may have ended since the first reading, or have only just begun.
	triedBefore := s.tried
	if s.State, s.tried, err = supervisor.ReadState(string(d)); err == nil && s.tried && !triedBefore {
		return d.snapshot()
	}
	return s, err
}

// read returns the instance as its records have it.
func (d instanceDir) read() (runner.Instance, error) {
	s, err := d.snapshot()
	if err != nil {
		return runner.Instance{}, err
	}
	r, err := d.readRecord()
	if err != nil {
		return runner.Instance{}, err
	}
	info, err := os.Lstat(string(d))
	if err != nil {
		return runner.Instance{}, err
	}
	instance := runner.Instance{
		Name: info.Name(), Phase: runner.PhaseEnded, Labels: r.Labels,
		Facts:     runner.Facts{MemoryPeak: s.MemoryPeak, ImageArchitecture: s.Architecture, HostArchitecture: runtime.GOARCH},
		CreatedAt: r.createdAt(info), StartedAt: s.StartedAt, EndedAt: s.EndedAt, StoppedAt: d.stoppedAt(),
	}
	switch {
	case !s.EndedAt.IsZero():
		instance.Problem = diagnose(s.State)
		if s.ExitCode != nil {
			instance.Exit = &runner.Exit{Code: *s.ExitCode, Signal: s.Signal}
		}
	case s.alive && s.StartedAt.IsZero():
		instance.Phase, instance.Progress = runner.PhasePending, "preparing its directory"
	case s.alive:
		instance.Phase, instance.Address = runner.PhaseRunning, r.Address
	case s.tried:
		instance.EndedAt = d.lastSignOfLife(cmp.Or(s.StartedAt, instance.CreatedAt))
		instance.Problem = &runner.Diagnosis{
			Cause: runner.CauseVanished, Message: "the runner's supervisor died without recording how the runner ended",
			Hint: "Find what killed it: a reboot, the kernel's memory killer, or a service manager (systemd needs KillMode=process).",
		}
	default:
		instance.Phase = runner.PhaseGone
	}
	r.addMemoryFacts(&instance)
	return instance, nil
}

func diagnose(state supervisor.State) *runner.Diagnosis {
	d := &runner.Diagnosis{Detail: state.Detail}
	switch {
	case state.Failure == supervisor.FailedArchitecture:
		d.Cause, d.Message = runner.CauseWrongArchitecture, "the command is not a program for "+runtime.GOOS+"/"+runtime.GOARCH
		if state.Architecture != "" && state.Architecture != runtime.GOARCH {
			d.Message += ": it is built for " + state.Architecture
		}
	case state.Failure == supervisor.FailedUser:
		d.Cause, d.Message, d.Hint = runner.CauseInvalidSpec, "the runner could not be given its user", hintUser
	case state.Failure == supervisor.FailedResources:
		d.Cause, d.Message, d.Hint = runner.CauseQuota, "the host has no room for another process", hintLimits
	case state.Failure != "":
		d.Cause, d.Message = runner.CauseBadCommand, "the command could not be run: "+state.Detail
		d.Hint = "Check that it exists, that the runner's user can reach and execute it, and that a script's #! line names an interpreter that exists."
	case state.DiskFull && state.ExitCode != nil && *state.ExitCode != 0:
		d.Cause, d.Message = runner.CauseDiskFull, "the disk that holds the runner's directory was full"
	default:
		return nil
	}
	return d
}

// lastSignOfLife stands in for an end that nobody recorded.
func (d instanceDir) lastSignOfLife(start time.Time) time.Time {
	if parts, _ := supervisor.LogParts(string(d)); len(parts) > 0 {
		if info, err := os.Stat(supervisor.LogPath(string(d), parts[len(parts)-1])); err == nil && info.ModTime().After(start) {
			return info.ModTime()
		}
	}
	return start
}

// markStopped records the first stop, and reports whether this was it.
func (d instanceDir) markStopped() (first bool, err error) {
	file, err := os.OpenFile(d.path(supervisor.StopFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, ignoreExisting(err)
	}
	defer file.Close()
	_, _ = file.WriteString(time.Now().Format(time.RFC3339Nano) + "\n") // On a full disk the file's own time serves.
	return true, nil
}

func (d instanceDir) stoppedAt() time.Time {
	info, err := os.Lstat(d.path(supervisor.StopFile))
	if err != nil {
		return time.Time{}
	}
	text, _ := os.ReadFile(d.path(supervisor.StopFile))
	at, _ := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(text)))
	return cmp.Or(at, info.ModTime())
}

// order sends the supervisor an order, if there is a supervisor.
func (d instanceDir) order(order supervisor.Order) error {
	return writeToReader(d.path(supervisor.ControlFile), byte(order))
}

// awaitSupervisor waits until the instance has no supervisor, or ctx ends.
func (d instanceDir) awaitSupervisor(ctx context.Context) error {
	return awaitNoWriter(ctx, d.path(supervisor.AliveFile))
}

// lock keeps Start and Remove apart, in whichever process they run. It is on a
// private file, since a job can open the directory, and could hold a lock on that.
func (d instanceDir) lock(ctx context.Context) (*fileLock, error) {
	return acquire(ctx, d.path(lockFile), os.O_RDONLY|os.O_CREATE, 5*time.Millisecond)
}
