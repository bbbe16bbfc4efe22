package scalr_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestEachStatusCountsAsItShould(t *testing.T) {
	for statuses, want := range map[string]runner.Demand{
		"pre_plan_queued plan_queued confirmed pre_apply_queued apply_queued": {Waiting: 1},
		`pre_plan_running pre_plan_finished planning post_plan_running post_plan_finished cost_estimating policy_checking
		pre_apply_running pre_apply_finished applying post_apply_running`: {Running: 1},
		`pending planned cost_estimated policy_checked policy_override planned_and_saved
		applied post_apply_finished planned_and_finished errored discarded canceled`: {},
	} {
		for status := range strings.FieldsSeq(statuses) {
			inWorld(t, scalrtest.Config{}, func(w *world) {
				// The fake's queue leaves out ended runs, which the real one may not.
				w.Replace("STATUS", status)
				w.Queue(1, agentsuite.Run{Status: "STATUS"})
				assert.Equal(w, want, w.Demand(w.provider(scalr.AgentPoolConfig{})), status)
				assert.Empty(w, w.Logged())
			})
		}
	}
}

func TestAScheduledApplyGetsItsAgentWhenItIsNear(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.Replace(`"apply-at":null`, `"apply-at":"`+time.Now().Add(time.Hour).Format(time.RFC3339)+`"`)
		w.Queue(1, agentsuite.Run{Status: "confirmed"})
		provider := w.provider(scalr.AgentPoolConfig{})
		assert.Zero(w, w.Demand(provider).Waiting)
		time.Sleep(59 * time.Minute)
		assert.Equal(w, 1, w.Demand(provider).Waiting)
	})
}

func TestARunsPoolIsItsWorkspacesThenItsEnvironmentsThenItsAccounts(t *testing.T) {
	inWorld(t, scalrtest.Config{AgentPools: []string{"environment", "workspace", "account", "unused"}}, func(w *world) {
		w.Queue(1, agentsuite.Run{AgentPool: "workspace"})
		for range 2 {
			w.server.Queue(scalrtest.Run{AgentPool: "environment", Link: scalrtest.ByEnvironment})
		}
		for range 4 {
			w.server.Queue(scalrtest.Run{AgentPool: "account", Link: scalrtest.ByAccount})
		}
		client := w.Client()
		for name, want := range map[string]int{"workspace": 1, "environment": 2, "account": 4, "unused": 0} {
			assert.Equal(w, want, w.Demand(client(agentsuite.PoolConfig{Name: name})).Waiting, name)
		}
		assert.Empty(w, w.Logged())

		w.Replace(`"default":true`, `"default":false`)
		assert.Zero(w, w.Demand(w.provider(scalr.AgentPoolConfig{Name: "account"})).Waiting, "these runs are for Scalr's own runners")
	})
}

func TestANewDefaultPoolIsSeenWithinAMinute(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		w.Demand(provider)
		w.server.Queue(scalrtest.Run{AgentPool: infra, Link: scalrtest.ByAccount})
		time.Sleep(time.Minute)
		assert.Equal(w, 1, w.Demand(provider).Waiting)
	})
}

func TestARunWhoseWorkspaceIsHiddenIsWarnedOf(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.Replace(`"included"`, `"left-out"`)
		w.Queue(1, agentsuite.Run{})
		w.Demand(w.provider(scalr.AgentPoolConfig{}))
		assert.Contains(w, w.Logged(), "let the token read workspaces")
	})
}

func TestARunOnTwoPagesCountsOnce(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.Queue(150, agentsuite.Run{})
		w.Rewrite(func(req *http.Request, _ http.Header, body string) string {
			if query := req.URL.Query(); query.Has("filter[status]") && query.Get("page[number]") == "1" {
				w.Queue(5, agentsuite.Run{})
			}
			return body
		})
		assert.Equal(w, 150, w.Demand(w.provider(scalr.AgentPoolConfig{})).Waiting)
	})
}

func TestRunsThatWaitForPeopleCostNoPagesUnlessTheFilterDoesNotWork(t *testing.T) {
	const nothing = `{"data":[],"meta":{"pagination":{"next-page":null}}}`
	for name, test := range map[string]struct {
		fault scalrtest.Fault
		pages int
	}{
		"Works":          {pages: 1},
		"Refused":        {scalrtest.Fault{Status: http.StatusUnprocessableEntity}, 4},
		"MatchesNothing": {scalrtest.Fault{Status: http.StatusOK, Body: nothing}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, scalrtest.Config{}, func(w *world) {
				w.Config.Transport = agentsuite.RoundTripper(func(req *http.Request) (*http.Response, error) {
					if test.fault.Status != 0 && req.URL.Query().Has("filter[status]") {
						defer w.server.Inject(test.fault)()
					}
					return w.server.Transport().RoundTrip(req)
				})
				provider := w.provider(scalr.AgentPoolConfig{})
				w.Queue(300, agentsuite.Run{Status: "planned"})
				assert.Zero(w, w.Demand(provider).Waiting)
				w.Queue(3, agentsuite.Run{})
				assert.Equal(w, 3, w.Demand(provider).Waiting)
				before := w.Calls("list_runs")
				assert.Equal(w, 3, w.Demand(provider).Waiting)
				assert.Equal(w, test.pages, w.Calls("list_runs")-before)
			})
		})
	}
}

func TestAnAgentsStatusBecomesItsPresence(t *testing.T) {
	attributes := regexp.MustCompile(`"error-message":null(.*)"status":"idle"`)
	for status, want := range map[string]runner.Registration{
		"offline":   {Presence: runner.PresenceOffline, Detail: "the agent's status is offline: no room"},
		"errored":   {Presence: runner.PresenceOffline, Detail: "the agent's status is errored: no room"},
		"busy":      {Presence: runner.PresenceBusy},
		"upgrading": {Presence: runner.PresenceOnline},
	} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			want.Name = owner.NewName()
			w.StartAgent(want.Name)
			w.Rewrite(func(_ *http.Request, _ http.Header, body string) string {
				return attributes.ReplaceAllString(body, `"error-message":"no\nroom"$1"status":"`+status+`"`)
			})
			listed, err := w.provider(scalr.AgentPoolConfig{}).List(w.Context(), owner)
			require.NoError(w, err)
			assert.Equal(w, []runner.Registration{want}, listed)
		})
	}
}
