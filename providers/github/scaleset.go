package github

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/runner"
)

// ScaleSetConfig names a runner scale set.
type ScaleSetConfig struct {
	// Name is what workflows put in runs-on. It is required.
	Name string
	// Group is the name of the runner group. Empty means the default one.
	Group string
	// Labels are further labels, beside Name. If there are none, those of an
	// existing scale set are left as they are.
	Labels []string
}

// ScaleSet returns the provider of the scale set of that name in the default
// group, which serves the jobs that have "runs-on: name". It is short for
// [Client.NewScaleSet], except that a mistake in name fails the provider's calls.
func (c *Client) ScaleSet(name string) runner.Provider {
	return c.newScaleSet(ScaleSetConfig{Name: name})
}

// NewScaleSet returns the provider of a runner scale set, or every mistake in
// config. It does no I/O: the scale set is found or created when first needed.
// Runners in it that are not the pool's are left alone. One scale set serves one pool.
func (c *Client) NewScaleSet(config ScaleSetConfig) (runner.Provider, error) {
	s := c.newScaleSet(config)
	if s.invalid != nil {
		return nil, s.invalid
	}
	return s, nil
}

// DeleteScaleSet deletes a scale set, which nothing else does. Drain its pool
// first, or it is created again. One that does not exist is no error.
func (c *Client) DeleteScaleSet(ctx context.Context, config ScaleSetConfig) error {
	s := c.newScaleSet(config)
	group, err := s.groupID(ctx)
	if err != nil {
		return err
	}
	found, err := s.findSet(ctx, group)
	if err != nil || found.ID == 0 {
		return err
	}
	err = c.service.do(ctx, request{operation: "delete_scale_set", method: http.MethodDelete, path: setPath(found.ID)})
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

type scaleSet struct {
	provider
	name, group string
	// labels begins with name.
	labels  []string
	invalid error
	remote  shared.Value[remoteSet]
	queue   *messageQueue
	// recounts tells the listener that the jobs which take no slot may have changed.
	recounts chan struct{}

	mu sync.Mutex
	// totals is the latest figure, and pushes counts those that a session gave.
	totals statistics
	pushes uint64
	// capacity is the pool's, or -1 if there is no listener.
	capacity int
	// busy holds the set's busy runners, whoever owns them: true if a message said so,
	// and false if only a listing did. listed says that there has been one.
	busy   map[string]bool
	listed bool
	// waiting holds the jobs that messages have named, and offerProblem says why some cannot be had.
	waiting      map[string]runner.Job
	offerProblem error
}

// remoteSet is a scale set on the wire.
type remoteSet struct {
	ID         int64          `json:"id,omitempty"`
	Name       string         `json:"name,omitempty"`
	GroupID    int64          `json:"runnerGroupId,omitempty"`
	Labels     []remoteLabel  `json:"labels,omitempty"`
	Setting    *runnerSetting `json:"RunnerSetting,omitempty"`
	Statistics *statistics    `json:"statistics,omitempty"`
}

type remoteLabel struct {
	Type string `json:"type"`
	Name string `json:"name"`
}

type runnerSetting struct {
	DisableUpdate bool `json:"disableUpdate"`
}

func setPath(id int64) string { return scaleSetsPath + "/" + strconv.FormatInt(id, 10) }

func (c *Client) newScaleSet(config ScaleSetConfig) *scaleSet {
	var mistakes fields.List
	checkLabel(&mistakes, "Name", config.Name)
	c.checkPlacement(&mistakes, config.Group, config.Labels)
	s := &scaleSet{name: config.Name, group: config.Group, invalid: mistakes.Err(), recounts: make(chan struct{}, 1), capacity: -1}
	s.busy, s.waiting = map[string]bool{}, map[string]runner.Job{}
	group := s.group
	if isDefaultGroup(group) {
		group = ""
	}
	s.queue = c.queues.of(strings.ToLower(group + "/" + s.name))
	if s.invalid == nil {
		s.labels = distinct(slices.Concat([]string{config.Name}, config.Labels))
	}
	s.provider = provider{client: c, registry: agents{s}, recount: s.wakeListener}
	return s
}

// Describe implements [runner.Provider].
func (s *scaleSet) Describe() runner.ProviderInfo {
	// Labels belong to the set, so a change of them replaces no runner.
	info := s.describe("scale set", strings.ToLower(s.name), strings.ToLower(s.group))
	info.Watcher, info.Observer, info.Checker = s, s, s
	return info
}

// PoolChanged implements [runner.PoolObserver].
func (s *scaleSet) PoolChanged(owner runner.Owner, mode runner.Mode) {
	s.queue.setMode(owner, mode)
	s.client.board.setScaleSet(s, owner, mode != runner.ModeStopped)
}

// withID calls use with the set's ID. After a 404, and after nothing else, it
// finds or creates the set anew and calls use once more.
func (s *scaleSet) withID(ctx context.Context, use func(id int64) error) error {
	for try := 1; ; try++ {
		set, err := s.ensure(ctx)
		if err != nil {
			return err
		}
		if err = use(set.ID); statusOf(err) != http.StatusNotFound {
			return err
		}
		s.forget(set.ID)
		if try == 2 {
			return err
		}
	}
}

func (s *scaleSet) forget(id int64) {
	s.remote.Forget(func(set remoteSet) bool { return set.ID == id })
}

func (s *scaleSet) ensure(ctx context.Context) (remoteSet, error) {
	set, _, err := s.remote.Get(ctx, shared.Forever, func(ctx context.Context) (remoteSet, error) {
		group, err := s.groupID(ctx)
		if err != nil {
			return remoteSet{}, err
		}
		set, err := s.findSet(ctx, group)
		if err != nil || set.ID != 0 {
			return set, err
		}
		wanted := remoteSet{Name: s.name, GroupID: group, Labels: s.remoteLabels(), Setting: &runnerSetting{DisableUpdate: true}}
		err = s.client.service.do(ctx, request{operation: "create_scale_set", method: http.MethodPost, path: scaleSetsPath, body: wanted, result: &set})
		if isException(err, "RunnerScaleSetExistsException") || statusOf(err) == http.StatusConflict {
			set, err = s.findSet(ctx, group)
		} else if err == nil {
			s.client.logger.InfoContext(ctx, "created the scale set", "name", s.name, "id", set.ID)
		}
		if err == nil && set.ID == 0 {
			err = incomplete("create_scale_set", "scale set")
		}
		return set, err
	})
	return set, err
}

// findSet returns a set whose ID is zero if there is none.
func (s *scaleSet) findSet(ctx context.Context, group int64) (remoteSet, error) {
	query := url.Values{"runnerGroupId": {strconv.FormatInt(group, 10)}, "name": {s.name}}
	sets, err := serviceList[remoteSet](ctx, s.client.service, "find_scale_set", scaleSetsPath, query)
	for _, set := range sets {
		if err == nil && strings.EqualFold(set.Name, s.name) {
			return set, nil
		}
	}
	return remoteSet{}, err
}

func (s *scaleSet) groupID(ctx context.Context) (int64, error) {
	switch {
	case s.invalid != nil:
		return 0, &runner.Error{Kind: runner.ErrInvalid, Err: fmt.Errorf("the scale set's %w", s.invalid)}
	case isDefaultGroup(s.group):
		return defaultGroupID, nil
	}
	groups, err := serviceList[struct{ ID int64 }](ctx, s.client.service, "find_group", groupsPath, url.Values{"groupName": {s.group}})
	switch {
	case err != nil:
		return 0, err
	case len(groups) == 0:
		return 0, unknownGroup(s.client.scope, s.group)
	}
	return groups[0].ID, nil
}

func (s *scaleSet) remoteLabels() []remoteLabel {
	labels := make([]remoteLabel, len(s.labels))
	for i, label := range s.labels {
		labels[i] = remoteLabel{Type: "System", Name: label}
	}
	return labels
}

// labelsDiffer reports whether labels were configured, and set has others.
func (s *scaleSet) labelsDiffer(set remoteSet) bool {
	var labels []string
	for _, label := range set.Labels {
		labels = append(labels, label.Name)
	}
	return len(s.labels) > 1 && canonical(labels) != canonical(s.labels)
}

// updateLabels is for the session's holder alone, so that a preflight with
// other settings does not change a set that is in use.
func (s *scaleSet) updateLabels(ctx context.Context) error {
	set, err := s.ensure(ctx)
	if err != nil || !s.labelsDiffer(set) {
		return err
	}
	var updated remoteSet
	err = s.client.service.do(ctx, request{
		operation: "update_scale_set", method: http.MethodPatch, path: setPath(set.ID),
		body: remoteSet{Labels: s.remoteLabels()}, result: &updated,
	})
	s.forget(set.ID)
	if err == nil && s.labelsDiffer(updated) {
		s.client.logger.WarnContext(ctx, "GitHub did not keep the scale set's labels. "+labelsHint, "name", s.name)
	}
	return err
}
