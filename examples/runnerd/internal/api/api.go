// Package api holds the requests and answers of runnerd's HTTP API, for its server and its commands.
package api

import (
	"runtime/debug"
	"time"

	"github.com/runnerkit/runnerkit/runner/history"
)

// CallTimeout is how long a client waits for an answer that is no stream.
const CallTimeout = 15 * time.Second

// Refusal is the body of each error of the API.
type Refusal struct {
	Error string `json:"error"`
}

// Cleared is the answer of POST /api/pools/{pool}/clear.
type Cleared struct {
	Runners []string `json:"runners"`
	// Prefix begins the name of any registration or token that is left at the provider.
	Prefix string `json:"prefix"`
}

// Uninstalling is the answer of POST /api/uninstall.
type Uninstalling struct {
	// Waiting says what each pool that has not drained waits for.
	Waiting []string `json:"waiting,omitempty"`
}

// JobList is the answer of GET /api/jobs.
type JobList struct {
	Jobs []history.Job `json:"jobs"`
	// More says that the limit left older jobs out.
	More bool          `json:"more,omitempty"`
	Gaps []history.Gap `json:"gaps,omitempty"`
}

// UsageReport is the answer of GET /api/usage.
type UsageReport struct {
	Rows []history.Usage `json:"rows"`
	Gaps []history.Gap   `json:"gaps,omitempty"`
}

// Version is that of the running program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
