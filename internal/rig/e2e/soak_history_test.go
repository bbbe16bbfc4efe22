//go:build linux

package e2e

import (
	"encoding/json"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// historyLag bounds how late the daemon may see a start or an end, while calls fail on a
// busy machine. The tests of package history check exact times, on a virtual clock.
const historyLag = 30 * time.Second

// auditHistory compares the daemon's history with the services' own accounts. Each job
// is there once, except that a reusable runner's may have come and gone unseen.
func (s *soak) auditHistory() {
	for _, l := range s.lanes {
		var answer struct{ Jobs []history.Job }
		require.NoError(s.t, json.Unmarshal(s.daemon.get("/api/jobs?pool="+l.Pool), &answer))
		recorded, served := map[string][]history.Job{}, map[string][]fate{}
		for _, job := range answer.Jobs {
			recorded[job.Runner] = append(recorded[job.Runner], job)
			assert.NotEmpty(s.t, job.Result, "the job on %s is recorded as running", job.Runner)
		}
		for _, job := range l.jobs {
			fate := job.fate()
			served[fate.runner] = append(served[fate.runner], fate)
		}
		for name, jobs := range recorded {
			// A runner that was killed as it took a job may have been seen with one that then went to another.
			if s.victims[name].IsZero() {
				assert.LessOrEqual(s.t, len(jobs), len(served[name]), "the jobs recorded on %s: %+v", name, jobs)
			}
		}
		var incomplete int
		var worst time.Duration
		for name, fates := range served {
			if l.service.pool("").Reusable || !s.victims[name].IsZero() || !assert.Len(s.t, recorded[name], len(fates), "the jobs recorded on %s", name) {
				continue
			}
			job, truth := recorded[name][0], fates[0]
			assert.NotEqual(s.t, runner.ResultFailed, job.Result, "the job on %s", name)
			if job.Incomplete {
				incomplete++
				continue
			}
			assert.WithinDuration(s.t, truth.startedAt, job.StartedAt, historyLag, "the start of the job on %s", name)
			assert.WithinDuration(s.t, truth.endedAt, job.EndedAt, historyLag, "the end of the job on %s", name)
			worst = max(worst, (job.EndedAt.Sub(job.StartedAt) - truth.endedAt.Sub(truth.startedAt)).Abs())
		}
		s.t.Logf("%s: %d of %d jobs recorded, %d incomplete, no length off by more than %s", l.Pool, len(answer.Jobs), len(l.jobs), incomplete, worst.Round(time.Millisecond))
	}
}
