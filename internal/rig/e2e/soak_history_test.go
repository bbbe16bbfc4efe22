//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// historyLag bounds how late the daemon may see a start or an end, while calls fail on a
// busy machine. The tests of package history check exact times, on a virtual clock.
const historyLag = 30 * time.Second

// briefJob is the longest that may begin and end unseen: a call that hangs, and the next look.
const briefJob = longestHang + 2*time.Second

// auditHistory compares the daemon's history with the services' own accounts. Each job is
// there once and whole, except as docs/history.md allows for one that no daemon watched.
func (s *soak) auditHistory() {
	for _, l := range s.lanes {
		var answer struct{ Jobs []history.Job }
		require.NoError(s.t, json.Unmarshal(s.daemon.get("/api/jobs?pool="+l.Pool), &answer))
		unmatched := map[string][]history.Job{}
		for _, job := range answer.Jobs {
			unmatched[job.Runner] = append(unmatched[job.Runner], job)
		}
		var missing, incomplete, brief int
		var worst time.Duration
		for _, served := range l.jobs {
			truth := served.fate()
			recorded := unmatched[truth.runner]
			i := slices.IndexFunc(recorded, func(job history.Job) bool { return !l.config.Reusable || job.RunID == truth.run })
			killed := !s.victims[truth.runner].IsZero()
			if i < 0 {
				missing++
				logLost := s.Kind == onKubernetes && l.longestShown(truth) < briefJob
				assert.True(s.t, killed || logLost, "the history lacks %v", truth)
				continue
			}
			job := recorded[i]
			unmatched[truth.runner] = slices.Delete(recorded, i, i+1)
			assert.NotEmpty(s.t, job.Result, "the job on %s is recorded as running", job.Runner)
			if !truth.lost && !killed {
				assert.Contains(s.t, []runner.Result{runner.ResultSucceeded, runner.ResultUnknown}, job.Result, "%+v", job)
			}
			if job.Incomplete {
				if incomplete++; !killed && !s.outlivedDaemon(truth) {
					brief++
					assert.Less(s.t, l.longestShown(truth), briefJob, "one daemon could see all of %v, but recorded %+v", truth, job)
				}
			} else if !killed {
				assert.WithinDuration(s.t, truth.startedAt, job.StartedAt, historyLag, "the start of the job on %s", job.Runner)
				assert.WithinDuration(s.t, truth.endedAt, job.EndedAt, historyLag, "the end of the job on %s", job.Runner)
				worst = max(worst, (job.EndedAt.Sub(job.StartedAt) - truth.endedAt.Sub(truth.startedAt)).Abs())
			}
		}
		for name, jobs := range unmatched {
			// A runner that was killed as it took a job may have been seen with one that then went to another.
			if s.victims[name].IsZero() {
				assert.Empty(s.t, jobs, "the service knows no such job")
			}
		}
		s.t.Logf("%s: of %d jobs the history lacks %d and marks %d incomplete, %d of them as too brief to be seen; no other's length is off by more than %s",
			l.Pool, len(l.jobs), missing, incomplete, brief, worst.Round(time.Millisecond))
	}
}

// longestShown returns the longest stretch of a job in which the service did not hide it.
func (l *lane) longestShown(job fate) (longest time.Duration) {
	from := job.startedAt
	for _, hidden := range l.hiding {
		if hidden.to.After(from) && hidden.from.Before(job.endedAt) {
			longest, from = max(longest, hidden.from.Sub(from)), hidden.to
		}
	}
	return max(longest, job.endedAt.Sub(from))
}

// outlivedDaemon reports whether a daemon was killed after it made the job's runner, and before it need have seen the job end.
func (s *soak) outlivedDaemon(job fate) bool {
	var record history.Runner
	require.NoError(s.t, json.Unmarshal(s.daemon.get("/api/runners/"+job.runner), &record))
	from, to := record.CreatedAt.Add(-time.Second), job.endedAt.Add(historyLag)
	return slices.ContainsFunc(s.daemonKills, func(at time.Time) bool { return at.After(from) && at.Before(to) })
}
