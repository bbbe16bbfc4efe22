package kubernetes

import (
	"context"

	"github.com/runnerkit/runnerkit/runner"
)

// Survey goes by the runners' Secrets, which are made first and deleted last.
func (b abilities) Survey(ctx context.Context) ([]runner.Ref, error) {
	c, err := b.connector.connect()
	if err != nil {
		return nil, err
	}
	all, err := c.listMetadata(ctx, secrets, ownerLabel)
	var refs []runner.Ref
	for _, secret := range all {
		owner := runner.Owner{Manager: secret.Annotations[managerKey], Pool: secret.Annotations[poolKey]}
		if owns(owner, &secret) {
			refs = append(refs, runner.Ref{Owner: owner, Name: secret.Name})
		}
	}
	return refs, err
}
