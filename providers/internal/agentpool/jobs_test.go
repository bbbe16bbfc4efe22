package agentpool

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// outcomes is a Service that fails the jobs whose ID says so, and notes what it is asked.
type outcomes struct {
	Service
	asked []string
}

func (o *outcomes) Outcome(_ context.Context, job runner.Job) (runner.Outcome, error) {
	o.asked = append(o.asked, job.ID)
	if strings.HasPrefix(job.ID, "bad") {
		return runner.Outcome{Job: job, Result: runner.ResultFailed}, nil
	}
	return runner.Outcome{Job: job, Result: runner.ResultSucceeded}, nil
}

type fixedLog string

func (l fixedLog) Log(context.Context, runner.Ref, runner.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(string(l))), nil
}

// judge judges an agent that exited 0 with this log, in which "job ID" begins a job.
func judge(t *testing.T, log string, adopted bool) (runner.Verdict, []string) {
	service := &outcomes{}
	provider := New(Config{Service: service, JobOf: func(line string) (runner.Job, bool) {
		id, ok := strings.CutPrefix(line, "job ")
		return runner.Job{ID: id}, ok
	}})
	verdict, err := provider.Judge(t.Context(), runner.Runner{
		Ref: runner.Ref{Name: "agent"}, Instance: runner.Instance{Exit: &runner.Exit{}}, Ended: true, Adopted: adopted, Logs: fixedLog(log),
	}, nil)
	require.NoError(t, err)
	return verdict, service.asked
}

func TestAFailedJobIsFoundBeyondAVeryLongLine(t *testing.T) {
	verdict, _ := judge(t, strings.Repeat("x", 1<<20)+"\njob good\njob bad\n", false)
	assert.Equal(t, runner.EndingWorked, verdict.Ending)
	assert.Equal(t, &runner.Outcome{Runner: "agent", Job: runner.Job{ID: "bad"}, Result: runner.ResultFailed}, verdict.Outcome)
}

func TestAnAdoptedAgentsEarlierJobsAreNotReportedAgain(t *testing.T) {
	_, asked := judge(t, "job bad\njob good\njob last\n", true)
	assert.Equal(t, []string{"last"}, asked)
}

func TestALogThatNamesEndlessJobsCausesFewCalls(t *testing.T) {
	var log strings.Builder
	for i := range 10_000 {
		fmt.Fprintln(&log, "job", i)
	}
	_, asked := judge(t, log.String(), false)
	assert.Len(t, asked, maxOpenJobs)
}

func TestAnAdoptedAgentsLastJobIsTheOneThatBeganLast(t *testing.T) {
	for _, log := range []string{"job good\njob last\njob good\n", "job good\njob last\njob good\njob last\n"} {
		_, asked := judge(t, log, true)
		assert.Equal(t, []string{"last"}, asked, log)
	}
}
