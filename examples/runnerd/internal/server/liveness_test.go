package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/runner"
)

func TestOnlyAStalledPoolOrASilentManagerFailsLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probe := func(delay time.Duration, pool runner.PoolStatus) int {
			answer := httptest.NewRecorder()
			(&liveness{status: func() runner.Status {
				time.Sleep(delay)
				return runner.Status{Pools: []runner.PoolStatus{{}, pool}}
			}}).ServeHTTP(answer, nil)
			return answer.Code
		}
		assert.Equal(t, http.StatusOK, probe(time.Second, runner.PoolStatus{Health: runner.HealthFailing}))
		assert.Equal(t, http.StatusServiceUnavailable, probe(0, runner.PoolStatus{Stalled: true}))
		assert.Equal(t, http.StatusServiceUnavailable, probe(time.Minute, runner.PoolStatus{}))
		time.Sleep(time.Minute)
	})
}
