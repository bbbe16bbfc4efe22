package dashboard

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// endingLife is longer than the two minutes by which a job's result may be late.
	endingLife = 5 * time.Minute
	// mostEndings bounds those kept. Past it, the older half is dropped.
	mostEndings = 4000
)

// ending is how a runner's latest job ended, and how the runner left, which no status tells once it has gone.
type ending struct {
	// Timeline has the states from draining on.
	Timeline  []runner.Transition `json:"timeline,omitempty"`
	Job       *runner.Job         `json:"job,omitempty"`
	Result    runner.Result       `json:"result,omitempty"`
	Diagnosis *runner.Diagnosis   `json:"diagnosis,omitempty"`

	pool    string
	failed  bool
	heardAt time.Time
}

// endings holds the recent ones, by runner.
type endings struct {
	mu      sync.Mutex
	runners map[string]ending
}

var leaving = []runner.State{runner.StateDraining, runner.StateRemoving, runner.StateFailed, runner.StateGone}

func (e *endings) note(event runner.Event) {
	if event.Kind == runner.EventRunnerChanged && !slices.Contains(leaving, event.State) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	end := e.runners[event.Runner]
	end.pool, end.heardAt = event.Pool, time.Now()
	switch event.Kind {
	case runner.EventRunnerChanged:
		latest := end.Timeline[max(0, len(end.Timeline)+1-len(leaving)):]
		end.Timeline = append(slices.Clip(latest), runner.Transition{State: event.State, Time: event.Time})
	case runner.EventRunnerFailed:
		end.Diagnosis, end.failed = event.Diagnosis, true
	case runner.EventJobEnded:
		if end.Job, end.Result = event.Job, event.Result; !end.failed {
			end.Diagnosis = event.Diagnosis
		}
	}
	if e.runners == nil {
		e.runners = map[string]ending{}
	}
	if e.runners[event.Runner] = end; len(e.runners) > mostEndings {
		oldest := slices.SortedFunc(maps.Keys(e.runners), func(a, b string) int { return e.runners[a].heardAt.Compare(e.runners[b].heardAt) })
		for _, name := range oldest[:mostEndings/2] {
			delete(e.runners, name)
		}
	}
}

func (e *endings) expire(now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.runners, func(_ string, end ending) bool { return now.Sub(end.heardAt) > endingLife })
}

func (e *endings) of(name string) (ending, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	end, ok := e.runners[name]
	return end, ok
}
