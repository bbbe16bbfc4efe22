package api

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Status is the answer of GET /api/status.
type Status struct {
	runner.Status
	Version string  `json:"version"`
	Reload  *Reload `json:"reload,omitempty"`
	// Leftovers are of pools that were dropped or moved.
	Leftovers []Leftover `json:"leftovers,omitempty"`
	// StateProblem is why the state cannot be kept.
	StateProblem *string `json:"stateProblem,omitempty"`
	// HistoryProblem is why runners and jobs cannot be recorded.
	HistoryProblem string `json:"historyProblem,omitempty"`
}

// Reload is how the latest reload went.
type Reload struct {
	Time time.Time `json:"time"`
	// Errors are the mistakes for which the file was refused.
	Errors []string `json:"errors,omitempty"`
}

// Failed reports whether there was a reload, and it was refused.
func (r *Reload) Failed() bool { return r != nil && len(r.Errors) > 0 }

// Leftover is what the daemon cannot remove, or not yet, of a pool that the file no longer describes.
type Leftover struct {
	Pool    string   `json:"pool"`
	Runners []string `json:"runners,omitempty"`
	Reason  string   `json:"reason"`
	// Command removes the runners now, and kills any job that they have.
	Command string `json:"command"`
}

var plainWord = regexp.MustCompile(`^[\w][\w.-]*$`)

// NewLeftover returns a Leftover with the command that clears it.
func NewLeftover(pool string, runners []string, reason string) Leftover {
	word := pool
	if !plainWord.MatchString(pool) {
		word = "-- '" + strings.ReplaceAll(pool, "'", `'\''`) + "'"
	}
	return Leftover{Pool: pool, Runners: runners, Reason: reason, Command: "runnerd clear " + word}
}

// Diagnosis says it for people.
func (l Leftover) Diagnosis() *runner.Diagnosis {
	const shown = 5
	names := strings.Join(l.Runners[:min(shown, len(l.Runners))], ", ")
	if more := len(l.Runners) - shown; more > 0 {
		names += " and " + strconv.Itoa(more) + " more"
	}
	return &runner.Diagnosis{
		Cause: "leftover", Message: l.Reason, Detail: names,
		Hint: "To remove what is left now, which kills any job there, run: " + l.Command,
	}
}

// PoolNames returns the names of the pools.
func PoolNames(status runner.Status) (names []string) {
	for _, pool := range status.Pools {
		names = append(names, pool.Name)
	}
	return names
}

// FindRunner returns the name of the named runner's pool, and the runner, or nil if there is none.
func FindRunner(status runner.Status, name string) (pool string, found *runner.RunnerStatus) {
	for _, p := range status.Pools {
		if i := slices.IndexFunc(p.Runners, func(r runner.RunnerStatus) bool { return r.Name == name }); i >= 0 {
			return p.Name, &p.Runners[i]
		}
	}
	return "", nil
}

// NoSuchPool is the error for a name that status lacks.
func NoSuchPool(status runner.Status, name string) error {
	return fmt.Errorf("there is no pool %q: the daemon has %s", name, cmp.Or(strings.Join(PoolNames(status), ", "), "none"))
}
