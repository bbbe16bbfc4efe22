package terraform_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestEveryStatusIsMappedExplicitly(t *testing.T) {
	for statuses, want := range map[string]runner.Demand{
		`plan_queued apply_queued fetching fetching_completed pre_plan_running pre_plan_completed queuing confirmed
		 queuing_apply pre_apply_running pre_apply_completed`: {Waiting: 1},
		`planning applying post_plan_running cost_estimating policy_checking post_apply_running post_apply_completed assessing`: {Running: 1},
		`pending planned cost_estimated policy_checked policy_override post_plan_completed post_plan_awaiting_decision
		 planned_and_saved applied planned_and_finished policy_soft_failed discarded errored canceled force_canceled
		 pre_plan_awaiting_decision tf_policy_checked tf_policy_override assessed`: {},
	} {
		for status := range strings.FieldsSeq(statuses) {
			inWorld(t, terraformtest.Config{}, func(w *world) {
				w.Queue(1, agentsuite.Run{Status: status})
				assert.Equal(w, want, w.Demand(w.provider(terraform.AgentPoolConfig{})), status)
				assert.Empty(w, w.Logged(), status)
			})
		}
	}
}

func TestRunsThatWaitForAPersonDoNotSlowThePoll(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.Queue(450, agentsuite.Run{Status: "planned"})
		provider := w.provider(terraform.AgentPoolConfig{})
		w.Demand(provider)
		w.Queue(1, agentsuite.Run{})
		assert.Equal(w, 1, w.Demand(provider).Waiting)
		assert.Equal(w, 5+1, w.Calls("list_runs"))

		// A service that refuses the filter is not asked for it again.
		w.server.Inject(terraformtest.Fault{Operation: "list_runs", Status: http.StatusBadRequest, Times: 1})
		_, _ = provider.Demand(w.Context(), owner)
		assert.Equal(w, 1, w.Demand(provider).Waiting)
		assert.Equal(w, 5+1+1+5, w.Calls("list_runs"))
	})
}

func TestDemandKeepsItsDeadlineWhileTheRunsTakeMinutesToRead(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.Config.PollInterval = 30 * time.Second
		w.Queue(450, agentsuite.Run{})
		provider := w.provider(terraform.AgentPoolConfig{})
		w.Watch(provider, func(runner.ProviderNews) {})
		time.Sleep(4 * time.Minute)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		demand, err := provider.Demand(ctx, owner)
		require.NoError(w, err)
		assert.Equal(w, 450, demand.Waiting)
	})
}

func TestABusyAgentCountsWhereNoRunIsListed(t *testing.T) {
	// This release lists no speculative plan, as none lists a health assessment.
	inWorld(t, terraformtest.Config{EnterpriseVersion: "v202408-1"}, func(w *world) {
		w.Queue(1, agentsuite.Run{PlanOnly: true, Hold: true})
		w.StartAgent(owner.NewName())
		assert.Equal(w, runner.Demand{Running: 1}, w.Demand(w.provider(terraform.AgentPoolConfig{})))
	})
}

func TestOnlyOldEnterpriseFallsBackToWorkspaces(t *testing.T) {
	for _, test := range []struct {
		version, stated string
		waiting         int
	}{{"v202408-1", "v202408-1", 2}, {"v202101-1", "", 2}, {"v202409-1", "v202409-1", 3}, {"1.0.1", "", 3}, {"1.1.0", "1.1.0", 3}} {
		inWorld(t, terraformtest.Config{EnterpriseVersion: test.version, AgentPools: []string{infra, "other"}}, func(w *world) {
			w.Rewrite(func(_ *http.Request, header http.Header, body string) string {
				header.Set("X-TFE-Version", test.stated)
				return body
			})
			w.Queue(2, agentsuite.Run{})
			w.Queue(1, agentsuite.Run{PlanOnly: true})
			w.Queue(1, agentsuite.Run{Status: "applying"})
			w.Queue(1, agentsuite.Run{Status: "planned"})
			w.Queue(1, agentsuite.Run{AgentPool: "other"})
			assert.Equal(w, runner.Demand{Waiting: test.waiting, Running: 1}, w.Demand(w.provider(terraform.AgentPoolConfig{})), test.version)
		})
	}
}

func poolNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("pool-", i))
	}
	return names
}

func TestTenPoolsShareOneBudgetAndEachSeesItsOwnRuns(t *testing.T) {
	for name, relationship := range map[string]string{"InOneList": `"agent-pool"`, "InTurnIfRunsNameNoPool": `"hidden"`} {
		t.Run(name, func(t *testing.T) {
			names := poolNames(10)
			inWorld(t, terraformtest.Config{AgentPools: names, Latency: 80 * time.Millisecond}, func(w *world) {
				w.Replace(`"agent-pool"`, relationship)
				client, waiting := w.Client(), make([]atomic.Int64, len(names))
				for i, name := range names {
					w.Queue(i, agentsuite.Run{AgentPool: name})
					w.Watch(client(agentsuite.PoolConfig{Name: name}), func(news runner.ProviderNews) {
						if assert.NoError(w, news.Problem) {
							waiting[i].Store(int64(news.Demand.Waiting))
						}
					})
				}
				time.Sleep(90 * time.Second)
				for i := range names {
					assert.EqualValues(w, i, waiting[i].Load())
				}
				assert.Zero(w, w.server.Record().RateLimited)
			})
		})
	}
}

func TestOldEnterpriseConforms(t *testing.T) {
	runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
		return newWorld(t, terraformtest.Config{
			EnterpriseVersion: "v202301-1", UnknownAfter: 10 * time.Second, RequestsPerSecond: 100, Latency: 20 * time.Millisecond,
		}).Conformance(agentsuite.PoolConfig{})
	}})
}

func TestARunOfUnknownStatusIsStillSeenBehindAPageOfParkedRuns(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.Queue(2, agentsuite.Run{Status: "pondering"})
		w.Queue(120, agentsuite.Run{Status: "planned"})
		provider := w.provider(terraform.AgentPoolConfig{})
		for range 3 {
			assert.Equal(w, 2, w.Demand(provider).Waiting)
		}
	})
}
