package github

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// agents is the [registry] of the Actions service, whose word for a runner is agent.
type agents struct{ set *scaleSet }

type agent struct {
	ID               int64
	Name             string
	RunnerScaleSetID int64
	// Status is a word or a number.
	Status json.RawMessage
	Busy   *bool
}

// record also reports whether a says all that a record holds.
func (a agent) record() (r record, complete bool) {
	status := strings.ToLower(strings.Trim(string(a.Status), `"`))
	r = record{
		id: a.ID, name: a.Name, scaleSet: a.RunnerScaleSetID,
		online: status == "online" || status == "2", busy: a.Busy != nil && *a.Busy,
	}
	return r, a.Busy != nil && (r.online || status == "offline" || status == "1")
}

func agentPath(id int64) string { return agentsPath + "/" + strconv.FormatInt(id, 10) }

// records converts found. The service promises neither status nor busy, and where
// one is missing the REST API is asked: otherwise a runner would never be ready, or never busy.
func (a agents) records(ctx context.Context, name string, found []agent) ([]record, error) {
	documented := map[int64]record{}
	if slices.ContainsFunc(found, func(one agent) bool { _, complete := one.record(); return !complete }) {
		records, err := a.set.client.listRunners(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			documented[r.id] = r
		}
	}
	records := make([]record, len(found))
	for i, one := range found {
		r, _ := one.record()
		r.online, r.busy = r.online || documented[r.id].online, r.busy || documented[r.id].busy
		records[i] = r
	}
	return records, nil
}

func (a agents) list(ctx context.Context, owner runner.Owner) (listing, error) {
	c := a.set.client
	all, _, err := c.agents.GetUnseen(ctx, owner.ID(), shareFor, func(ctx context.Context) (listing, error) {
		begun := c.cache.seq()
		found, err := serviceList[agent](ctx, c.service, "list_runners", agentsPath, nil)
		if err != nil {
			return listing{}, err
		}
		records, err := a.records(ctx, "", found)
		return listing{records: records, begun: begun}, err
	})
	if set, known := a.set.remote.Last(); err == nil && known {
		a.set.observeRunners(set.ID, all.records)
	}
	return all, err
}

func (a agents) named(ctx context.Context, name string) ([]record, error) {
	found, err := serviceList[agent](ctx, a.set.client.service, "find_runner", agentsPath, url.Values{"agentName": {name}})
	if err != nil {
		return nil, err
	}
	return a.records(ctx, name, found)
}

func (a agents) get(ctx context.Context, id int64) (record, error) {
	var found agent
	err := a.set.client.service.do(ctx, request{
		operation: "get_runner", method: http.MethodGet, path: agentPath(id), result: &found, expect: []int{http.StatusNotFound},
	})
	if err != nil {
		return record{}, err
	}
	records, err := a.records(ctx, found.Name, []agent{found})
	if err != nil {
		return record{}, detached(err)
	}
	return records[0], nil
}

func (a agents) create(ctx context.Context, name string) (id int64, config string, err error) {
	body := struct {
		Name       string `json:"name"`
		WorkFolder string `json:"workFolder"`
	}{name, "_work"}
	var made struct {
		Runner           agent
		EncodedJITConfig string
	}
	err = a.set.withID(ctx, func(set int64) error {
		return a.set.client.service.do(ctx, request{
			operation: "create_runner", method: http.MethodPost, path: setPath(set) + "/generatejitconfig", body: body, result: &made,
		})
	})
	return made.Runner.ID, made.EncodedJITConfig, err
}

func (a agents) remove(ctx context.Context, id int64) error {
	return a.set.client.service.do(ctx, request{
		operation: "delete_runner", method: http.MethodDelete, path: agentPath(id),
		expect: []int{http.StatusNotFound, http.StatusBadRequest},
	})
}
