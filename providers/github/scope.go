package github

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/internal/serviceurl"
)

type scopeKind int

const (
	repositoryScope scopeKind = iota + 1
	organizationScope
	enterpriseScope
)

// scope is where runners are registered.
type scope struct {
	kind scopeKind
	// name is "OWNER/REPO", the organization's login, or the enterprise's slug.
	name string
	// web is the scope's page, and api the base of its REST API.
	web, api *url.URL
}

var errScope = errors.New("must name a repository, an organization or an enterprise: write it like " +
	"https://github.com/acme/app, https://github.com/acme or https://github.com/enterprises/acme")

// parseScope reads the URL of a scope, or of one of its pages, or a clone URL.
func parseScope(text string) (scope, error) {
	if clone, ok := strings.CutPrefix(strings.TrimSpace(text), "git@"); ok {
		text = "https://" + strings.Replace(clone, ":", "/", 1)
	}
	u, err := serviceurl.Parse(text)
	if err != nil {
		return scope{}, err
	}
	if u.Scheme == "https" {
		u.Host = strings.TrimSuffix(u.Host, ":443")
	}
	if u.Host == "www.github.com" {
		u.Host = "github.com"
	}
	parts := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' })
	if u.Host == "api.github.com" || len(parts) > 1 && parts[0] == "api" && parts[1] == "v3" {
		return scope{}, errors.New("is the address of the API: give the page of the repository, organization or enterprise")
	}

	s := scope{api: apiBase(u)}
	switch keyword := strings.ToLower(strings.Join(parts[:min(1, len(parts))], "")); {
	case keyword == "enterprises":
		s.kind, parts = enterpriseScope, parts[1:min(2, len(parts))]
	case keyword == "orgs" || keyword == "organizations":
		s.kind, parts = organizationScope, parts[1:min(2, len(parts))]
	case len(parts) == 1:
		s.kind = organizationScope
	case len(parts) == 2, len(parts) > 2 && slices.Contains([]string{"actions", "settings"}, parts[2]):
		s.kind, parts = repositoryScope, []string{parts[0], strings.TrimSuffix(parts[1], ".git")}
	}
	if s.kind == 0 || len(parts) == 0 || slices.ContainsFunc(parts, notName) {
		return scope{}, errScope
	}
	s.name = strings.Join(parts, "/")
	s.web = &url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/" + s.name}
	if s.kind == enterpriseScope {
		s.web.Path = "/enterprises/" + s.name
	}
	return s, nil
}

func apiBase(web *url.URL) *url.URL {
	if web.Host == "github.com" || strings.HasSuffix(web.Host, ".ghe.com") {
		return &url.URL{Scheme: "https", Host: "api." + web.Host}
	}
	return &url.URL{Scheme: web.Scheme, Host: web.Host, Path: "/api/v3"}
}

// notName reports whether text cannot be an account's or a repository's name.
// Those that can are safe in a URL's path.
func notName(text string) bool {
	return text == "" || text == "." || text == ".." || len(text) > 100 || strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	})
}

// path returns the REST path of one of the scope's resources.
func (s scope) path(resource string) string {
	switch s.kind {
	case repositoryScope:
		return "repos/" + s.name + "/" + resource
	case organizationScope:
		return "orgs/" + s.name + "/" + resource
	default:
		return "enterprises/" + s.name + "/" + resource
	}
}

// permissionHint says what a credential needs to manage the scope's runners.
func (s scope) permissionHint() string {
	switch s.kind {
	case repositoryScope:
		return `Check the URL, and that the credential has the repository permission "Administration: write", or the classic scope repo.`
	case organizationScope:
		return `Check the URL, and that the credential has the organization permission "Self-hosted runners: write", ` +
			"or the classic scope admin:org. For a personal account, give a repository's URL."
	default:
		return "Check the URL, and that the credential is a classic token with the scope manage_runners:enterprise."
	}
}

// runURL returns the page of a workflow run, or nothing if it cannot be named.
func (s scope) runURL(repository string, run int64) string {
	owner, name, _ := strings.Cut(repository, "/")
	if notName(owner) || notName(name) || run <= 0 {
		return ""
	}
	return fmt.Sprintf("%s://%s/%s/actions/runs/%d", s.web.Scheme, s.web.Host, repository, run)
}
