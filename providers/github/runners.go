package github

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// restRunners is the [registry] of the REST API.
type restRunners struct {
	client *Client
	group  string
	labels []string
	found  shared.Value[int64]
}

func recordOf(r *gogithub.Runner) record {
	return record{id: r.GetID(), name: r.GetName(), online: r.GetStatus() == "online", busy: r.GetBusy()}
}

// listRunners returns the scope's runners of that name, or all if it is empty.
func (c *Client) listRunners(ctx context.Context, name string) ([]record, error) {
	path := c.scope.path("actions/runners")
	if name != "" {
		path += "?name=" + url.QueryEscape(name)
	}
	runners, err := listAll(ctx, c.rest, "list_runners", path, func(page gogithub.Runners) []*gogithub.Runner { return page.Runners })
	records := make([]record, len(runners))
	for i, r := range runners {
		records[i] = recordOf(r)
	}
	return records, err
}

func (r *restRunners) path(id int64) string {
	return r.client.scope.path("actions/runners/" + strconv.FormatInt(id, 10))
}

func (r *restRunners) list(ctx context.Context, owner runner.Owner) (listing, error) {
	all, _, err := r.client.runners.GetUnseen(ctx, owner.ID(), shareFor, func(ctx context.Context) (listing, error) {
		begun := r.client.cache.seq()
		records, err := r.client.listRunners(ctx, "")
		return listing{records: records, begun: begun}, err
	})
	return all, err
}

func (r *restRunners) named(ctx context.Context, name string) ([]record, error) {
	return r.client.listRunners(ctx, name)
}

func (r *restRunners) get(ctx context.Context, id int64) (record, error) {
	var found gogithub.Runner
	call := transport.Call{Operation: "get_runner", Expect: []int{http.StatusNotFound}}
	_, err := r.client.rest.do(ctx, call, http.MethodGet, r.path(id), nil, &found)
	return recordOf(&found), err
}

func (r *restRunners) create(ctx context.Context, name string) (id int64, config string, err error) {
	group, _, err := r.found.Get(ctx, shared.Forever, r.groupID)
	if err != nil {
		return 0, "", err
	}
	var made gogithub.JITRunnerConfig
	body := gogithub.GenerateJITConfigRequest{Name: name, RunnerGroupID: group, Labels: r.labels}
	call := transport.Call{Operation: "create_runner", Budget: budgetRegistration}
	_, err = r.client.rest.do(ctx, call, http.MethodPost, r.client.scope.path("actions/runners/generate-jitconfig"), body, &made)
	if statusOf(err) == http.StatusNotFound {
		r.found.Forget(func(id int64) bool { return id == group })
	}
	return made.GetRunner().GetID(), made.GetEncodedJITConfig(), err
}

func (r *restRunners) remove(ctx context.Context, id int64) error {
	call := transport.Call{Operation: "delete_runner", Expect: []int{http.StatusNotFound, http.StatusUnprocessableEntity}}
	_, err := r.client.rest.do(ctx, call, http.MethodDelete, r.path(id), nil, nil)
	return err
}

func (r *restRunners) groupID(ctx context.Context) (int64, error) {
	if isDefaultGroup(r.group) {
		return defaultGroupID, nil
	}
	groups, err := listAll(ctx, r.client.rest, "list_groups", r.client.scope.path("actions/runner-groups"),
		func(page gogithub.RunnerGroups) []*gogithub.RunnerGroup { return page.RunnerGroups })
	if err != nil {
		return 0, err
	}
	var id int64
	for _, group := range groups {
		// The scope's own group wins over one of that name from its enterprise.
		if strings.EqualFold(group.GetName(), r.group) && (id == 0 || !group.GetInherited()) {
			id = group.GetID()
		}
	}
	if id == 0 {
		return 0, unknownGroup(r.client.scope, r.group)
	}
	return id, nil
}
