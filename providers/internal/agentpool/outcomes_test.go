package agentpool

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/runner"
)

// hanging is a Service that never answers for the job "hangs".
type hanging struct{ outcomes }

func (h *hanging) Outcome(ctx context.Context, job runner.Job) (runner.Outcome, error) {
	if job.ID == "hangs" {
		<-ctx.Done()
		return runner.Outcome{}, ctx.Err()
	}
	return h.outcomes.Outcome(ctx, job)
}

func TestAnOutcomeDoesNotWaitForTheQuestionsAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, began := New(Config{Service: &hanging{}}), time.Now()
		agent := provider.meet(runner.Runner{Ref: runner.Ref{Name: "agent"}})
		provider.note(agent, runner.Job{ID: "good"})
		provider.note(agent, runner.Job{ID: "hangs"})

		waits := map[string]time.Duration{}
		polled := runner.ProviderNews{Registrations: []runner.Registration{{Name: "agent", Presence: runner.PresenceIdle}}}
		provider.reportOutcomes(t.Context(), runner.Owner{}, polled, func(news runner.ProviderNews) {
			for _, outcome := range news.Outcomes {
				waits[outcome.Job.ID] = time.Since(began)
			}
		})
		assert.Equal(t, map[string]time.Duration{"good": 0}, waits)
	})
}

func TestAgentsThatAreListedFirstDoNotTakeEveryQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := &outcomes{}
		provider := New(Config{Service: service})
		first, last := provider.meet(runner.Runner{Ref: runner.Ref{Name: "first"}}), provider.meet(runner.Runner{Ref: runner.Ref{Name: "last"}})
		provider.note(last, runner.Job{ID: "oldest"})
		time.Sleep(time.Second)
		for i := range maxRoundAsks {
			provider.note(first, runner.Job{ID: strconv.Itoa(i)})
		}

		online := []runner.Registration{{Name: "first", Presence: runner.PresenceIdle}, {Name: "last", Presence: runner.PresenceIdle}}
		provider.settle(t.Context(), runner.Owner{}, online, func(runner.Outcome) {})
		assert.Len(t, service.asked, maxRoundAsks)
		assert.Equal(t, "oldest", service.asked[0])
	})
}
