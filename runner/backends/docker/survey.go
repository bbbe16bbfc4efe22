package docker

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
)

// Survey implements [runner.Surveyor].
func (b abilities) Survey(ctx context.Context) ([]runner.Ref, error) {
	return call(ctx, b.Backend, func(ctx context.Context, e *engine) (refs []runner.Ref, _ error) {
		list, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", labelRunner)})
		for _, summary := range list.Items {
			var r record
			_ = json.Unmarshal([]byte(summary.Labels[labelRecord]), &r) // Without it, the owner is not known.
			ref := runner.Ref{Owner: runner.Owner{Manager: r.Manager, Pool: r.Pool}, Name: summary.Labels[labelRunner]}
			// An image that was made from a runner hands its labels down, but not its name.
			named := slices.ContainsFunc(summary.Names, func(name string) bool { return strings.HasPrefix(name, "/"+ref.Name) })
			if named && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
		return refs, explain("list containers", err)
	})
}
