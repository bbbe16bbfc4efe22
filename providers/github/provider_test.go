package github_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestRetireSparesARunnerThatTookAJobSinceItWasListedIdle(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.connect(p)
		require.Equal(w, runner.PresenceIdle, w.list(p)[0].Presence)
		w.queue(1, "linux")
		assert.Equal(w, runner.RetireBusy, w.retire(p, r))
		assert.Equal(w, 1, w.server.Record().Running)
	})
}

func TestCrashedRunnerIsRetiredOnceGitHubLetsGo(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.connect(p)
		w.queue(1, "linux")
		require.NoError(w, w.server.Crash(r.Name))
		r.Ended = true
		assert.Equal(w, runner.RetireBusy, w.retire(p, r))
		w.pass(11 * time.Minute)
		assert.Equal(w, runner.RetireRemoved, w.retire(p, r))
		assert.Empty(w, w.server.Record().Runners)
	})
}

func TestRegistrationWhoseAnswerWasLostIsRetiredByName(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
		w.server.Inject(githubtest.Fault{Operation: a.create, Effect: githubtest.DropAfter})
		r := stranger()
		_, err := p.Register(w.Context(), runner.RegisterRequest{Ref: r.Ref})
		require.ErrorIs(w, err, runner.ErrTemporary)
		require.Len(w, w.server.Record().Runners, 1)
		assert.Equal(w, runner.RetireRemoved, w.retire(p, r))
		assert.Empty(w, w.server.Record().Runners)
	})
}

func TestNameThatIsTakenIsDeletedAndRegisteredAgain(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.register(p)
		first := w.server.Record().Runners[0].ID
		_, err := p.Register(w.Context(), runner.RegisterRequest{Ref: r.Ref})
		require.NoError(w, err)
		require.Len(w, w.server.Record().Runners, 1)
		assert.NotEqual(w, first, w.server.Record().Runners[0].ID)
	})
}

func TestOfflineMeansPendingUntilTheRunnerHasConnected(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.register(p)
		assert.Equal(w, runner.PresencePending, w.list(p)[0].Presence)
		require.NoError(w, w.server.Connect(r.Name))
		assert.Equal(w, runner.PresenceIdle, w.list(p)[0].Presence)
		require.NoError(w, w.server.Crash(r.Name))
		assert.Equal(w, runner.PresenceOffline, w.list(p)[0].Presence)
	})
}

func TestLookupFindsARunnerThatListsSkipAndMissesOneThatIsGone(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.connect(p)
		require.NoError(w, w.server.Unlist(r.Name))
		require.Empty(w, w.list(p))
		found, err := p.Lookup(w.Context(), r)
		require.NoError(w, err)
		assert.Equal(w, runner.PresenceIdle, found.Presence)

		require.NoError(w, w.server.RemoveRunner(r.Name))
		_, err = p.Lookup(w.Context(), r)
		assert.ErrorIs(w, err, runner.ErrNotFound)
	})
}

func TestBare404ProvesNoAbsence(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.connect(p)
		w.queue(1, "linux")
		w.server.Inject(githubtest.Fault{Status: http.StatusNotFound, Body: `{"message":"Not Found"}`})
		_, lookupErr := p.Lookup(w.Context(), r)
		_, retireErr := p.Retire(w.Context(), r)
		_, registerErr := p.Register(w.Context(), runner.RegisterRequest{Ref: stranger().Ref})
		for _, err := range []error{lookupErr, retireErr, registerErr} {
			require.Error(w, err)
			assert.NotErrorIs(w, err, runner.ErrNotFound)
		}
	})
}

func TestOnlyGitHubsOwnAnswerConfirmsADelete(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusMovedPermanently} {
		withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
			r := w.connect(p)
			w.queue(1, "linux")
			w.server.Inject(githubtest.Fault{Operation: a.remove, Status: status, Header: http.Header{"Location": {"?moved"}}})
			_, err := p.Retire(w.Context(), r)
			assert.ErrorIs(w, err, runner.ErrTemporary)
		})
	}
}

func TestFailedTokenExchangeIsNotTakenForADeletedRunner(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		r := w.register(p)
		r.Ended = true
		w.server.ExpireTokens()
		w.server.Inject(githubtest.Fault{Operation: githubtest.OpRegistrationToken, Status: http.StatusNotFound})
		_, err := p.Retire(w.Context(), r)
		assert.ErrorIs(w, err, runner.ErrUnauthorized)
	})
}

func TestEmptyAnswerIsNotAnEmptyList(t *testing.T) {
	for _, body := range []string{"", "{}", "null", "<html>"} {
		withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
			w.server.Inject(githubtest.Fault{Operation: a.list, Status: http.StatusOK, Body: body})
			_, err := p.List(w.Context(), owner)
			assert.ErrorIs(w, err, runner.ErrTemporary, "body %q", body)
		})
	}
}

func TestListHasEveryPageAndOnlyThePoolsOwn(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		neighbour := runner.Owner{Manager: "acme", Pool: "linux-big"}
		for range 120 {
			require.NoError(w, w.server.AddRunner("orgs/acme", owner.NewName(), 0, "x"))
			require.NoError(w, w.server.AddRunner("orgs/acme", neighbour.NewName(), 0, "x"))
		}
		assert.Len(w, w.list(p), 120)

		w.retire(p, runner.Runner{Ref: runner.Ref{Owner: owner, Name: w.server.Record().Runners[1].Name}})
		assert.Len(w, w.server.Record().Runners, 240, "a neighbour's runner is never deleted")
	})
}

func TestPoolsShareOneListingWhichHasWhatWasDoneSince(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
		retired := w.register(p)
		for _, pool := range []string{"a", "b", "c"} {
			_, err := p.List(w.Context(), runner.Owner{Manager: "acme", Pool: pool})
			require.NoError(w, err)
		}
		w.retire(p, retired)
		added := w.register(p)

		listed := w.list(p)
		require.Len(w, listed, 1)
		assert.Equal(w, added.Name, listed[0].Name)
		assert.Equal(w, 1, w.calls(a.list))
	})
}

func TestAgentsWithNoStatusAreLookedUpInTheRESTAPI(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		status := regexp.MustCompile(`"status":\s*("\w+"|\d+)`)
		p := w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
			if strings.Contains(req.URL.Path, "/agents") {
				return status.ReplaceAllString(body, `"status":0`)
			}
			return body
		})}).ScaleSet("linux")
		w.connect(p)
		assert.Equal(w, runner.PresenceIdle, w.list(p)[0].Presence)
		assert.Equal(w, 1, w.calls(githubtest.OpListRunners))
	})
}

func TestRunnerJoinsItsGroupWithItsLabels(t *testing.T) {
	inWorld(t, githubtest.Config{Groups: []string{"other", "big & fast"}}, func(w world) {
		client := w.client(github.Config{})
		poller, err := client.NewPoller(github.PollerConfig{Labels: []string{"linux", "gpu", "GPU"}, Group: "big & fast"})
		require.NoError(w, err)
		set, err := client.NewScaleSet(github.ScaleSetConfig{Name: "linux", Labels: []string{"gpu"}, Group: "big & fast"})
		require.NoError(w, err)
		w.register(poller)
		w.register(set)

		record := w.server.Record()
		assert.Equal(w, "big & fast", record.Runners[0].Group)
		assert.Equal(w, []string{"linux", "gpu"}, record.Runners[0].Labels)
		assert.Equal(w, "big & fast", record.ScaleSets[0].Group)
		assert.Equal(w, []string{"linux", "gpu"}, record.ScaleSets[0].Labels)
	})
}

func TestReusableRunnerIsRefused(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		_, err := p.Register(w.Context(), runner.RegisterRequest{Ref: stranger().Ref, Reusable: true})
		assert.ErrorIs(w, err, runner.ErrInvalid)
		assert.False(w, p.Describe().Reusable)
	})
}

func TestAgentsThatDoNotSayIfTheyAreBusyAreLookedUpInTheRESTAPI(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
			if strings.Contains(req.URL.Path, "/agents") {
				return strings.ReplaceAll(body, `"busy":`, `"other":`)
			}
			return body
		})}).ScaleSet("linux")
		w.connect(p)
		w.queue(1, "linux")
		assert.Equal(w, runner.PresenceBusy, w.list(p)[0].Presence)
	})
}
