package docker

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// group is the containers of one instance, as the engine listed them.
type group struct {
	ref   runner.Ref
	parts []part
}

type part struct {
	container.Summary
	record
	name string
}

// main returns the runner's own container, or nil.
func (g group) main() *part {
	i := slices.IndexFunc(g.parts, func(p part) bool { return p.Role == containers.RoleRunner })
	if i < 0 {
		return nil
	}
	return &g.parts[i]
}

// groups returns the containers of ref or, if it has no name, of its owner, by runner name.
func (e *engine) groups(ctx context.Context, ref runner.Ref) (map[string]group, error) {
	list, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filter(ref)})
	if err != nil {
		return nil, explain("list containers", err)
	}
	groups := map[string]group{}
	for _, summary := range list.Items {
		for _, objectName := range summary.Names {
			objectName = strings.TrimPrefix(objectName, "/")
			if name, r, ok := readMarks(ref.Owner, objectName, summary.Labels); ok {
				groups[name] = group{runner.Ref{Owner: ref.Owner, Name: name}, append(groups[name].parts, part{summary, r, objectName})}
				break
			}
		}
	}
	return groups, nil
}

func (e *engine) group(ctx context.Context, ref runner.Ref) (group, error) {
	groups, err := e.groups(ctx, ref)
	return group{ref: ref, parts: groups[ref.Name].parts}, err
}

type ownVolume struct {
	name   string
	labels runner.Labels
}

// volumes returns the volumes of ref or, if it has no name, of its owner, by runner name.
func (e *engine) volumes(ctx context.Context, ref runner.Ref) (map[string][]ownVolume, error) {
	list, err := e.VolumeList(ctx, client.VolumeListOptions{Filters: filter(ref)})
	if err != nil {
		return nil, explain("list volumes", err)
	}
	volumes := map[string][]ownVolume{}
	for _, v := range list.Items {
		if name, r, ok := readMarks(ref.Owner, v.Name, v.Labels); ok {
			volumes[name] = append(volumes[name], ownVolume{v.Name, r.Labels})
		}
	}
	return volumes, nil
}

// inspected is a container as it is now.
type inspected struct {
	container.InspectResponse
	record
}

func (e *engine) inspect(ctx context.Context, id string) (*inspected, error) {
	result, err := e.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return nil, err
	}
	c := &inspected{InspectResponse: result.Container}
	_ = json.Unmarshal([]byte(c.Config.Labels[labelRecord]), &c.record) // As in readMarks.
	return c, nil
}

// going reports whether the container is being removed, or its removal failed halfway.
func (c *inspected) going() bool {
	return c.State.Status == container.StateRemoving || c.State.Status == container.StateDead
}
