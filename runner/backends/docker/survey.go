package docker

import (
	"context"
	"slices"

	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
)

// Survey names no owner, since the labels hold only its hash.
func (b abilities) Survey(ctx context.Context) ([]runner.Ref, error) {
	e, err := b.dialer.engine(ctx)
	if err != nil {
		return nil, err
	}
	list, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", labelRunner)})
	if err != nil {
		return nil, explain("list containers", err)
	}
	var refs []runner.Ref
	for _, summary := range list.Items {
		if ref := (runner.Ref{Name: summary.Labels[labelRunner]}); !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}
