package api

import (
	"errors"

	"github.com/runnerkit/runnerkit/runner"
)

// CommandRequest is the body of POST /api/pools/{pool}/commands.
type CommandRequest struct {
	Args []string          `json:"args"`
	Env  map[string]string `json:"env,omitempty"`
	// Image, CPU and Memory are as in [direct.Command].
	Image  string  `json:"image,omitempty"`
	CPU    float64 `json:"cpu,omitempty"`
	Memory int64   `json:"memory,omitempty"`
	// ID has the command outlive its caller. With no Args, it names one that was submitted before.
	ID string `json:"id,omitempty"`
	// Detach answers once the command is queued, and Cancel has the one with that ID stopped.
	Detach bool `json:"detach,omitempty"`
	Cancel bool `json:"cancel,omitempty"`
}

// LeaseRequest is the body of POST /api/pools/{pool}/leases.
type LeaseRequest struct {
	Key string `json:"key,omitempty"`
}

// Frame is one line of the answer to a command or a lease. It has one field set.
type Frame struct {
	Output []byte  `json:"output,omitempty"`
	Grant  *Grant  `json:"grant,omitempty"`
	End    *Ending `json:"end,omitempty"`
}

// Grant is how to call a leased runner. The last three are PEM.
type Grant struct {
	Runner      string `json:"runner"`
	Address     string `json:"address"`
	CA          string `json:"ca"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// Ending is how a command or a lease ended.
type Ending struct {
	// ExitCode is a command's, or -1 if there is none.
	ExitCode  int               `json:"exitCode"`
	Error     string            `json:"error,omitempty"`
	Diagnosis *runner.Diagnosis `json:"diagnosis,omitempty"`
	// OutputError says why a command's output lacks a part. If the command succeeded, it is the Error too.
	OutputError string `json:"outputError,omitempty"`
}

// EndFrame returns the last frame of a job. err may be nil.
func EndFrame(exitCode int, err error) Frame {
	end := &Ending{ExitCode: exitCode}
	if err != nil {
		end.Error = err.Error()
		end.Diagnosis, _ = errors.AsType[*runner.Diagnosis](err)
	}
	return Frame{End: end}
}
