// Package supervisor is the small process that stands between a Manager and one
// runner: it starts the command, keeps its log, takes orders, and records its end.
//
// The supervisor is the embedding program itself, started again under the name
// [Name]. This package's init function takes over and never returns, so main
// never runs. Go initialises whichever ready package sorts first by import path.
// To stay ahead of Kubernetes and its like, this package must import nothing that
// sorts late and is ready late: no net, os/exec, path/filepath, regexp or runner.
//
// A supervisor may outlive the release that started it, so all here but [Launch]
// is a stored format.
package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Name is the first argument that turns a program into a supervisor. Such a one
// starts in the instance's directory, with a [Launch] on its standard input,
// [AliveFile] as descriptor 3 and [ControlFile] as descriptor 4.
const Name = "runnerkit-supervisor"

// Ready is written to standard error once the first outcome is in [StateFile].
const Ready = 0

// The supervisor's files in an instance's directory.
const (
	// AliveFile is a FIFO that has a writer for as long as the supervisor lives.
	AliveFile = "alive"
	// ControlFile is a FIFO of orders.
	ControlFile = "control"
	// StateFile has a [State] on each line. Once it exists, the command may have run.
	StateFile = "state.jsonl"
	// StopFile forbids a start. It holds the time of the stop.
	StopFile = "stopped"

	logPrefix = "log."
)

// Order is a byte sent through [ControlFile]. Only the parent of a process knows
// that its ID has not been recycled, so all signals are sent by the supervisor.
type Order byte

// The orders.
const (
	// Terminate sends the command one SIGTERM.
	Terminate Order = 'T'
	// Kill ends the command and its descendants.
	Kill Order = 'K'
)

// Launch says what to run. It holds secrets, and is never stored. Text is given
// as bytes, since JSON would alter a string that is not UTF-8.
type Launch struct {
	Path, Dir          []byte
	Args, Env, Secrets [][]byte
	User               *User
	MaxLogBytes        int64
	Groups             []Group
}

// Group is a control group for the command, and Home the supervisor's own in that hierarchy.
type Group struct{ Dir, Home string }

// User is an account to run as.
type User struct {
	UID, GID uint32
	Groups   []uint32
}

// Failure is why a command could not be run.
type Failure string

// The failures.
const (
	FailedCommand      Failure = "command"
	FailedArchitecture Failure = "architecture"
	FailedUser         Failure = "user"
	FailedResources    Failure = "resources"
)

// State is what has become of the command.
type State struct {
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// PID is for people: nothing signals it.
	PID        int    `json:"pid,omitempty"`
	ExitCode   *int   `json:"exitCode,omitempty"`
	Signal     string `json:"signal,omitempty"`
	MemoryPeak int64  `json:"memoryPeak,omitempty"`
	// Architecture is that of the command's program, if [Architecture] knows it.
	Architecture string `json:"architecture,omitempty"`
	// DiskFull means that the log could not be written, or that no room was left at the end.
	DiskFull bool    `json:"diskFull,omitempty"`
	Failure  Failure `json:"failure,omitempty"`
	Detail   string  `json:"detail,omitempty"`
}

// ReadState returns the last whole state recorded in dir, and whether a
// supervisor ever got as far as trying the command.
func ReadState(dir string) (state State, tried bool, err error) {
	data, err := os.ReadFile(dir + "/" + StateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return State{}, false, nil
	}
	for line := range bytes.Lines(data) {
		var next State
		if json.Unmarshal(line, &next) == nil {
			state = next
		}
	}
	return state, true, err
}

// LogPath returns the path of the nth part of the log in dir. Parts count from
// zero, and one is complete once a later one exists.
func LogPath(dir string, n int) string { return dir + "/" + logPrefix + strconv.Itoa(n) }

// LogParts returns the numbers of the parts of the log that dir still has, in order.
func LogParts(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var parts []int
	for _, entry := range entries {
		if suffix, ok := strings.CutPrefix(entry.Name(), logPrefix); ok {
			if n, err := strconv.Atoi(suffix); err == nil {
				parts = append(parts, n)
			}
		}
	}
	slices.Sort(parts)
	return parts, err
}
