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

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestEveryStatusIsMappedExplicitly(t *testing.T) {
	for statuses, want := range map[string]runner.Demand{
		`plan_queued apply_queued fetching fetching_completed pre_plan_running pre_plan_completed queuing confirmed
		 queuing_apply pre_apply_running pre_apply_completed`: {Waiting: 1},
		`planning applying post_plan_running cost_estimating policy_checking post_apply_running post_apply_completed`: {Running: 1},
		`pending planned cost_estimated policy_checked policy_override post_plan_completed post_plan_awaiting_decision
		 planned_and_saved applied planned_and_finished policy_soft_failed discarded errored canceled force_canceled`: {},
	} {
		for status := range strings.FieldsSeq(statuses) {
			inWorld(t, terraformtest.Config{}, func(w *world) {
				w.queue(1, terraformtest.Run{Status: status})
				assert.Equal(w, want, w.demand(w.provider(terraform.AgentPoolConfig{})), status)
				assert.Empty(w, w.log.String(), status)
			})
		}
	}
}

func TestAnUnknownStatusGetsAnAgentAndIsLoggedOnce(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.queue(2, terraformtest.Run{Status: "pondering"})
		w.queue(120, terraformtest.Run{Status: "planned"})
		provider := w.provider(terraform.AgentPoolConfig{})
		for range 3 {
			assert.Equal(w, 2, w.demand(provider).Waiting)
		}
		assert.Equal(w, 1, strings.Count(w.log.String(), "pondering"))
	})
}

func TestAWorkspaceNeedsOneAgentAndOneForEachSpeculativePlan(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.queue(3, terraformtest.Run{Workspace: "net"})
		w.queue(2, terraformtest.Run{Workspace: "net", PlanOnly: true})
		assert.Equal(w, 3, w.demand(w.provider(terraform.AgentPoolConfig{})).Waiting)
	})
}

func TestDemandReadsEveryPageOrFails(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.queue(250, terraformtest.Run{})
		provider := w.provider(terraform.AgentPoolConfig{})
		assert.Equal(w, 250, w.demand(provider).Waiting)

		w.server.Inject(terraformtest.Fault{Operation: "list_runs", Skip: 2, Times: 1})
		_, err := provider.Demand(w.Context(), owner)
		assert.ErrorIs(w, err, runner.ErrTemporary)
	})
}

func TestRunsThatWaitForAPersonDoNotSlowThePoll(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.queue(450, terraformtest.Run{Status: "planned"})
		provider := w.provider(terraform.AgentPoolConfig{})
		w.demand(provider)
		w.queue(1, terraformtest.Run{})
		assert.Equal(w, 1, w.demand(provider).Waiting)
		assert.Equal(w, 5+1, w.calls("list_runs"))

		// A service that refuses the filter is not asked for it again.
		w.server.Inject(terraformtest.Fault{Operation: "list_runs", Status: http.StatusBadRequest, Times: 1})
		_, _ = provider.Demand(w.Context(), owner)
		assert.Equal(w, 1, w.demand(provider).Waiting)
		assert.Equal(w, 5+1+1+5, w.calls("list_runs"))
	})
}

func TestDemandKeepsItsDeadlineWhileTheRunsTakeMinutesToRead(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.config.PollInterval = 30 * time.Second
		w.queue(450, terraformtest.Run{})
		provider := w.provider(terraform.AgentPoolConfig{})
		w.watch(provider, func(runner.ProviderNews) {})
		time.Sleep(4 * time.Minute)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		demand, err := provider.Demand(ctx, owner)
		require.NoError(w, err)
		assert.Equal(w, 450, demand.Waiting)
	})
}

func TestOtherPeoplesAgentsServeTheirShare(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.queue(1, terraformtest.Run{Hold: true})
		w.startAgent("busy")
		w.startAgent("")
		w.queue(3, terraformtest.Run{Status: "plan_queued"})
		provider := w.provider(terraform.AgentPoolConfig{})
		assert.Equal(w, runner.Demand{Waiting: 2}, w.demand(provider))

		time.Sleep(3 * time.Minute)
		assert.Equal(w, runner.Demand{Waiting: 3}, w.demand(provider), "an idle agent that leaves runs waiting does not accept them")
	})
}

func TestABusyAgentCountsWhereNoRunIsListed(t *testing.T) {
	// This release lists no speculative plan, as none lists a health assessment.
	inWorld(t, terraformtest.Config{EnterpriseVersion: "v202408-1"}, func(w *world) {
		w.queue(1, terraformtest.Run{PlanOnly: true, Hold: true})
		w.startAgent(owner.NewName())
		assert.Equal(w, runner.Demand{Running: 1}, w.demand(w.provider(terraform.AgentPoolConfig{})))
	})
}

func TestOnlyOldEnterpriseFallsBackToWorkspaces(t *testing.T) {
	for _, test := range []struct {
		version, stated string
		waiting         int
	}{{"v202408-1", "v202408-1", 2}, {"v202101-1", "", 2}, {"v202409-1", "v202409-1", 3}, {"1.0.1", "", 3}, {"1.1.0", "1.1.0", 3}} {
		inWorld(t, terraformtest.Config{EnterpriseVersion: test.version, AgentPools: []string{infra, "other"}}, func(w *world) {
			w.rewrite(func(_ *http.Request, header http.Header, body string) string {
				header.Set("X-TFE-Version", test.stated)
				return body
			})
			w.queue(2, terraformtest.Run{})
			w.queue(1, terraformtest.Run{PlanOnly: true})
			w.queue(1, terraformtest.Run{Status: "applying"})
			w.queue(1, terraformtest.Run{Status: "planned"})
			w.queue(1, terraformtest.Run{AgentPool: "other"})
			assert.Equal(w, runner.Demand{Waiting: test.waiting, Running: 1}, w.demand(w.provider(terraform.AgentPoolConfig{})), test.version)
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
				w.rewrite(func(_ *http.Request, _ http.Header, body string) string {
					return strings.ReplaceAll(body, `"agent-pool"`, relationship)
				})
				client, waiting := w.client(), make([]atomic.Int64, len(names))
				for i, name := range names {
					w.queue(i, terraformtest.Run{AgentPool: name})
					w.watch(w.providerOf(client, terraform.AgentPoolConfig{Name: name}), func(news runner.ProviderNews) {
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
