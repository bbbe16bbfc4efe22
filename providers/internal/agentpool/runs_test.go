package agentpool

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/runner"
)

func TestAJobsResultIsThatOfItsStage(t *testing.T) {
	for _, test := range []struct {
		run, stage, stageStatus string
		want                    runner.Result
		err                     error
	}{
		{"errored", "plan", "finished", runner.ResultSucceeded, nil},
		{"errored", "apply", "errored", runner.ResultFailed, nil},
		{"errored", "apply", "unreachable", runner.ResultUnknown, nil},
		{"errored", "plan", "", runner.ResultFailed, nil},
		{"planning", "plan", "running", "", ErrRunning},
		{"planning", "apply", "pending", "", nil},
		{"applying", "plan", "", runner.ResultSucceeded, nil},
		{"applying", "apply", "", "", ErrRunning},
		{"force_canceled", "apply", "", runner.ResultCancelled, nil},
	} {
		body := fmt.Sprintf(`{"data":{"type":"runs","attributes":{"status":%q},"relationships":{%q:{"data":{"id":"s"}}}},
			"included":[{"id":"s","attributes":{"status":%q}}]}`, test.run, test.stage, test.stageStatus)
		server := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		api := API{
			Client: &jsonapi.Client{Sender: fakeserver.Transport(server), Limiter: rate.NewLimiter(rate.Inf, 0)},
			Runs:   &Runs{Needs: Needs{"applying": HoldsAgent}, URL: func(Run) string { return "" }},
		}
		outcome, err := api.Outcome(t.Context(), StageJob("run-1", test.stage))
		assert.ErrorIs(t, err, test.err, "%+v", test)
		assert.Equal(t, test.want, outcome.Result, "%+v", test)
	}
}
