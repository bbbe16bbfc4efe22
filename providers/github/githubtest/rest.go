package githubtest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
)

func (s *Server) routeREST() {
	const repo, org, enterprise = "/repos/{owner}/{repo}", "/orgs/{org}", "/enterprises/{enterprise}"
	route := func(pattern, operation string, h handler) {
		s.rest.Handle(pattern, s.injector.Wrap(operation, s.serve(h)))
	}
	withToken := func(pattern, operation string, need Permission, h handler) {
		route(pattern, operation, s.withToken(s.limited(operation, s.inScope(need, s.conditional(h)))))
	}
	s.rest.HandleFunc("/", s.unknownEndpoint)

	route("GET "+repo+"/installation", OpFindInstallation, s.asApp(s.inScope(0, s.findInstallation)))
	route("GET "+org+"/installation", OpFindInstallation, s.asApp(s.inScope(0, s.findInstallation)))
	route("POST /app/installations/{id}/access_tokens", OpInstallationToken, s.asApp(s.createInstallationToken))
	route("POST /actions/runner-registration", OpAdminToken, s.createAdminToken)

	withToken("GET /installation/repositories", OpListRepositories, 0, s.listInstalledRepositories)
	withToken("GET "+org+"/repos", OpListRepositories, 0, s.listRepositories)
	withToken("GET "+repo+"/actions/runs", OpListRuns, ReadActions, s.listRuns)
	withToken("GET "+repo+"/actions/runs/{id}", OpGetRun, ReadActions, s.getRun)
	withToken("GET "+repo+"/actions/runs/{id}/jobs", OpListJobs, ReadActions, s.listJobs)
	withToken("GET "+repo+"/actions/jobs/{id}", OpGetJob, ReadActions, s.getJob)
	for _, scope := range []string{repo, org, enterprise} {
		runners := scope + "/actions/runners"
		withToken("POST "+runners+"/registration-token", OpRegistrationToken, ManageRunners, s.createRegistrationToken)
		withToken("POST "+runners+"/generate-jitconfig", OpGenerateJITConfig, ManageRunners, s.generateJITConfig)
		withToken("GET "+runners, OpListRunners, ManageRunners, s.listRunners)
		withToken("GET "+runners+"/{id}", OpGetRunner, ManageRunners, s.getRunner)
		withToken("DELETE "+runners+"/{id}", OpDeleteRunner, ManageRunners, s.deleteRunner)
		if scope != repo {
			withToken("GET "+scope+"/actions/runner-groups", OpListGroups, ManageRunners, s.listGroups)
			withToken("GET "+scope+"/actions/runner-groups/{group}/runners", OpListRunners, ManageRunners, s.listRunners)
		}
	}
}

func (s *Server) withToken(next handler) handler {
	return func(c *call) reply {
		if !s.authenticate(c, c.bearer("Bearer", "token"), classicToken, fineGrainedToken, installationToken) {
			return restError(http.StatusUnauthorized, "Bad credentials")
		}
		if version := c.Header.Get("X-GitHub-Api-Version"); version != "" && version != "2022-11-28" {
			return s.mistake(c, http.StatusBadRequest, "Unsupported 'X-GitHub-Api-Version' header")
		}
		describeToken(c)
		return next(c)
	}
}

// inScope finds the scope that the path names, if it names one, and demands a right in it.
func (s *Server) inScope(need Permission, next handler) handler {
	return func(c *call) reply {
		switch {
		case c.PathValue("repo") != "":
			c.scope = s.findScope(repoScope + "/" + c.PathValue("owner") + "/" + c.PathValue("repo"))
		case c.PathValue("org") != "":
			c.scope = s.findScope(orgScope + "/" + c.PathValue("org"))
		case c.PathValue("enterprise") != "":
			c.scope = s.findScope(enterpriseScope + "/" + c.PathValue("enterprise"))
		default:
			return next(c)
		}
		if c.scope == nil {
			return notFound()
		}
		if refusal, allowed := authorize(c, need); !allowed {
			return refusal
		}
		return next(c)
	}
}

// conditional gives each read an ETag, which holds for one body and one token.
func (s *Server) conditional(next handler) handler {
	return func(c *call) reply {
		answer := next(c)
		if c.Method != http.MethodGet || answer.status != http.StatusOK {
			return answer
		}
		body := encode(answer.body)
		tag := fmt.Sprintf(`"%x"`, sha256.Sum256(append([]byte(c.Header.Get("Authorization")), body...)))
		c.answer.Set("ETag", "W/"+tag)
		c.answer.Set("Cache-Control", "private, max-age=60, s-maxage=60")
		if strings.TrimPrefix(c.Header.Get("If-None-Match"), "W/") == tag {
			s.tally.NotModified++
			return reply{status: http.StatusNotModified}
		}
		return replyOK(json.RawMessage(body))
	}
}

// page returns the part of items that c asks for, and links to the other parts.
func page[T any](c *call, items []T, render func(T) object) []object {
	size, _ := strconv.Atoi(c.query("per_page"))
	if size < 1 {
		size = 30
	}
	size = min(size, 100)
	last := max(1, (len(items)+size-1)/size)
	number, _ := strconv.Atoi(c.query("page"))
	number = min(max(number, 1), last+1)

	var links []string
	link := func(relation string, number int) {
		query := c.URL.Query()
		query.Set("page", strconv.Itoa(number))
		target, _ := url.ParseRequestURI(c.RequestURI) // Unlike c.URL, it still has /api/v3.
		links = append(links, fmt.Sprintf(`<%s%s?%s>; rel=%q`, fakeserver.Origin(c.Request), target.EscapedPath(), query.Encode(), relation))
	}
	if number > 1 {
		link("prev", number-1)
		link("first", 1)
	}
	if number < last {
		link("next", number+1)
		link("last", last)
	}
	if len(links) > 0 {
		c.answer.Set("Link", strings.Join(links, ", "))
	}
	return renderAll(items[min((number-1)*size, len(items)):min(number*size, len(items))], render)
}

func renderAll[T any](items []T, render func(T) object) []object {
	rendered := make([]object, len(items))
	for i, item := range items {
		rendered[i] = render(item)
	}
	return rendered
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (s *Server) listRepositories(c *call) reply {
	return replyOK(page(c, filter(s.repos, func(repo *scope) bool { return repo.parent == c.scope }), (*scope).repositoryJSON))
}

func (s *Server) listInstalledRepositories(c *call) reply {
	if c.credential.kind != installationToken {
		return restError(http.StatusForbidden, "You must authenticate with an installation access token.")
	}
	return replyOK(object{"total_count": len(s.repos), "repositories": page(c, s.repos, (*scope).repositoryJSON)})
}
