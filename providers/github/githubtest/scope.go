package githubtest

import (
	"fmt"
	"slices"
	"strings"
)

// The kinds of scope, as REST paths spell them.
const (
	repoScope       = "repos"
	orgScope        = "orgs"
	enterpriseScope = "enterprises"
)

// scope is a repository, an organization or an enterprise.
type scope struct {
	id               int64
	kind, name, path string
	parent           *scope
	groups           []string           // the server's
	runners          map[string]*runner // by lower-case name
	runs             []*run             // oldest first
}

func (s *Server) addScopes() {
	enterprise := s.addScope(enterpriseScope, s.cfg.Enterprise, nil)
	for _, name := range s.cfg.Repositories {
		owner, _, _ := strings.Cut(name, "/")
		s.repos = append(s.repos, s.addScope(repoScope, name, s.addScope(orgScope, owner, enterprise)))
	}
}

func (s *Server) addScope(kind, name string, parent *scope) *scope {
	path := kind + "/" + name
	if s.findScope(path) == nil {
		s.scopes[strings.ToLower(path)] = &scope{
			id: s.newID(), kind: kind, name: name, path: path, parent: parent, groups: s.cfg.Groups, runners: map[string]*runner{},
		}
	}
	return s.findScope(path)
}

func (s *Server) findScope(path string) *scope { return s.scopes[strings.ToLower(path)] }

func (s *Server) mustScope(path string) *scope {
	found := s.findScope(path)
	if found == nil {
		panic(fmt.Sprintf("githubtest: there is no %q; see Config.Repositories", path))
	}
	return found
}

// serves reports whether a runner or scale set in sc with this group and these labels can take j.
func (sc *scope) serves(j *job, group int64, labels []string) bool {
	repo := j.run.repo
	if sc != repo && sc != repo.parent && sc != repo.parent.parent {
		return false
	}
	for _, wanted := range j.Labels {
		if !slices.ContainsFunc(labels, func(label string) bool { return strings.EqualFold(label, wanted) }) {
			return false
		}
	}
	if j.Group != "" {
		return strings.EqualFold(j.Group, sc.groups[group-1])
	}
	return len(j.Labels) > 0
}

// shortName is the name of a repository without its owner.
func (sc *scope) shortName() string { return sc.name[strings.Index(sc.name, "/")+1:] }

func (sc *scope) repositoryJSON() object {
	return object{
		"id": sc.id, "name": sc.shortName(), "full_name": sc.name, "private": true, "archived": false,
		"owner": object{"login": sc.parent.name, "id": sc.parent.id, "type": "Organization"},
	}
}

// groups returns the names of sc's runner groups, whose IDs count from 1.
func (s *Server) groups(sc *scope) []string {
	if sc.kind == repoScope {
		return s.cfg.Groups[:1]
	}
	return s.cfg.Groups
}

func (s *Server) hasGroup(sc *scope, id int64) bool { return id >= 1 && id <= int64(len(s.groups(sc))) }

func (s *Server) groupName(id int64) string { return s.cfg.Groups[id-1] }
