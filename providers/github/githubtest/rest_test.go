package githubtest_test

import (
	"crypto/rand"
	"crypto/rsa"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

func TestEachProductHasItsOwnAPIRoot(t *testing.T) {
	c := newClient(t, githubtest.Config{})
	for root, status := range map[string]int{
		"https://api.github.com": 200, "https://api.acme.ghe.com": 200, api: 200,
		"https://api.github.com/api/v3": 404, "https://acme.ghe.com/api/v3": 404, "https://github.test": 404, api + "/": 404,
	} {
		assert.Equal(t, status, c.get(root+"/orgs/ACME/actions/runners").status, root)
	}
	assert.Len(t, c.Record().Mistakes, 4)
}

func TestTokensAreHeldToTheirRightsAndLifetime(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		c.AddToken(githubtest.Token{Value: "ghp_weak", Lacks: githubtest.ManageRunners})
		refused := c.as("ghp_weak").get(runners)
		assert.Equal(t, 403, refused.status)
		assert.Equal(t, "admin:org", refused.header.Get("X-Accepted-OAuth-Scopes"))

		c.AddToken(githubtest.Token{Value: "github_pat_a", Lacks: githubtest.ReadActions, ExpiresAt: time.Now().Add(time.Hour)})
		fine := c.as("github_pat_a")
		assert.Equal(t, "2000-01-01 01:00:00 UTC", fine.get(runners).header.Get("GitHub-Authentication-Token-Expiration"))
		assert.Equal(t, "actions=read", fine.get(runs).header.Get("X-Accepted-GitHub-Permissions"))
		assert.Equal(t, 403, fine.get(api+"/enterprises/acme-corp/actions/runners").status)
		assert.Equal(t, 404, fine.get(api+"/orgs/other/actions/runners").status)
		time.Sleep(time.Hour)
		assert.Equal(t, 401, fine.get(runners).status)

		c.RevokeToken(githubtest.DefaultToken)
		assert.Equal(t, 401, c.get(runners).status)
	})
}

func TestAppJWTIsCheckedByTheServersClock(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	bubble(t, githubtest.Config{App: &githubtest.App{ID: 5, Key: &key.PublicKey}}, func(t *testing.T, c client) {
		sign := func(issuer any) string {
			now := time.Now().Unix()
			token, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"iss": issuer, "iat": now - 60, "exp": now + 480}).SignedString(key)
			require.NoError(t, err)
			return token
		}
		exchange := func(token string) answer {
			return c.as(token).do("POST", api+"/app/installations/77/access_tokens", "")
		}
		assert.Equal(t, "77", c.as(sign("5")).get(api+"/orgs/acme/installation").text("id"))
		assert.Equal(t, 401, exchange(sign(6)).status)
		assert.Equal(t, 401, exchange(sign(5)+"A").status)
		assert.Equal(t, 401, c.as(sign(5)).get(runners).status)

		installation := c.as(exchange(sign(5)).text("token"))
		assert.Equal(t, "acme/app", installation.get(api+"/installation/repositories").text("repositories", 0, "full_name"))
		c.ExpireTokens()
		assert.Equal(t, 401, installation.get(runners).status)

		c.SetClockSkew(-20 * time.Minute)
		refused := exchange(sign(5))
		assert.Contains(t, refused.text("message"), "too far in the future")
		assert.Equal(t, "Fri, 31 Dec 1999 23:40:00 GMT", refused.header.Get("Date"))
	})
}

func TestJITConfigNeedsAFreeNameAGroupAndLabels(t *testing.T) {
	c := newClient(t, githubtest.Config{})
	c.register("taken")
	for body, status := range map[string]int{
		`{"name":"TAKEN","runner_group_id":1,"labels":["x"]}`: 409,
		`{"name":"a","runner_group_id":2,"labels":["x"]}`:     404,
		`{"name":"a","runner_group_id":1,"labels":[]}`:        422,
		`{"name":"a","labels":["x"]}`:                         422,
		`{`:                                                   400,
		strings.Repeat(" ", 2<<20):                            413,
	} {
		assert.Equal(t, status, c.do("POST", runners+"/generate-jitconfig", "%s", body).status, "%.60s", body)
	}
	assert.Len(t, c.Record().Runners, 1)
}

func TestBusyRunnerCannotBeDeletedEvenAfterItCrashed(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		id, _ := c.register("a")
		jobs := c.Queue(githubtest.Job{Labels: []string{"linux", "gpu"}}, githubtest.Job{Labels: linux, Hold: true})
		require.NoError(t, c.Connect("a"))
		assert.Equal(t, "queued", c.Job(jobs[0]).Status)
		assert.Equal(t, "a", c.Job(jobs[1]).Runner)
		assert.Equal(t, "1", c.get(runs+"?status=in_progress").text("total_count"))

		require.NoError(t, c.Crash("a"))
		assert.Equal(t, 1, c.Record().Killed)
		assert.Equal(t, "offline", c.get(runners+"/"+id).text("status"))
		refused := c.do("DELETE", runners+"/"+id, "")
		assert.Equal(t, 422, refused.status)
		assert.Contains(t, refused.text("message"), "running a job")

		time.Sleep(11 * time.Minute)
		assert.Equal(t, 404, c.do("DELETE", runners+"/"+id, "").status)
		assert.Equal(t, "failure", c.Job(jobs[1]).Conclusion)
		assert.Zero(t, c.Record().Done)
	})
}

func TestUnlistedRunnerIsStillFoundByNameAndID(t *testing.T) {
	c := newClient(t, githubtest.Config{})
	id, _ := c.register("a")
	require.NoError(t, c.Unlist("a"))
	assert.Empty(t, c.get(runners).at("runners"))
	assert.Len(t, c.get(runners+"?name=a").at("runners"), 1)
	assert.Equal(t, 200, c.get(runners+"/"+id).status)
	assert.Equal(t, 404, c.get(api+"/repos/acme/app/actions/runners/"+id).status)
}

func TestListsArePagedAndSearchesCapped(t *testing.T) {
	c := newClient(t, githubtest.Config{})
	first := c.Queue(slices.Repeat([]githubtest.Job{{Labels: linux}}, 150)...)[0]
	jobs := runs + "/" + strconv.FormatInt(c.Job(first).RunID, 10) + "/jobs"
	assert.Len(t, c.get(jobs).at("jobs"), 30)
	full := c.get(jobs + "?per_page=500")
	assert.Len(t, full.at("jobs"), 100)
	assert.Contains(t, full.header.Get("Link"), "<"+jobs+`?page=2&per_page=500>; rel="next"`)
	rest := c.get(jobs + "?per_page=100&page=2")
	assert.Len(t, rest.at("jobs"), 50)
	assert.NotContains(t, rest.header.Get("Link"), "next")

	for range 1000 {
		c.Queue(githubtest.Job{Labels: linux})
	}
	assert.Empty(t, c.get(runs+"?status=queued&per_page=100&page=11").at("workflow_runs"))
	assert.Len(t, c.get(runs+"?per_page=100&page=11").at("workflow_runs"), 1)
}

func TestPrimaryLimitSparesUnchangedReadsAndTheOtherBucket(t *testing.T) {
	bubble(t, githubtest.Config{RateLimit: githubtest.RateLimit{PerHour: 2, RegistrationsPerHour: 5}}, func(t *testing.T, c client) {
		cached := c.with("If-None-Match", c.get(runners).header.Get("ETag"))
		unchanged := cached.get(runners)
		assert.Equal(t, 304, unchanged.status)
		assert.Equal(t, "1", unchanged.header.Get("X-RateLimit-Remaining"))
		c.register("a")
		assert.Equal(t, 200, cached.get(runners).status)

		refused := c.get(runners)
		assert.Equal(t, 403, refused.status)
		c.register("b")
		reset, err := strconv.ParseInt(refused.header.Get("X-RateLimit-Reset"), 10, 64)
		require.NoError(t, err)
		time.Sleep(time.Until(time.Unix(reset, 0)))
		assert.Equal(t, 200, c.get(runners).status)
		assert.Equal(t, 1, c.Record().RateLimited)
	})
}

func TestSecondaryLimitChargesWritesMore(t *testing.T) {
	bubble(t, githubtest.Config{RateLimit: githubtest.RateLimit{PointsPerMinute: 9, Status: 429}}, func(t *testing.T, c client) {
		assert.Equal(t, 201, c.do("POST", runners+"/registration-token", "").status)
		refused := c.do("POST", runners+"/registration-token", "")
		assert.Equal(t, 429, refused.status)
		assert.Equal(t, "60", refused.header.Get("Retry-After"))
		for range 9 {
			assert.Equal(t, 200, c.get(runners).status)
		}
	})
}
