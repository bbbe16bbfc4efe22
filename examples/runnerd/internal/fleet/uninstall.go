package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/kube"
	"github.com/runnerkit/runnerkit/runner"
)

// Moving returns the pools that have runners left at a former place.
func (f *Fleet) Moving() (pools []string) {
	for name, pool := range f.remembered() {
		if len(pool.Former) > 0 {
			pools = append(pools, name)
		}
	}
	return pools
}

// Uninstall deletes what a drained fleet still has in its clusters.
func (f *Fleet) Uninstall(ctx context.Context) error {
	file := f.Setup().File
	return errors.Join(deleteCaches(ctx, file), handOver(ctx, file))
}

func deleteCaches(ctx context.Context, file *config.File) (failed error) {
	for _, pool := range file.Pools {
		for _, cluster := range pool.Clusters() {
			var claims metav1.PartialObjectMetadataList
			client := cluster.Client()
			err := client.Do(ctx, kube.Call{Method: http.MethodGet, Resource: kube.Claims, Selector: "app.kubernetes.io/managed-by=runnerkit", Into: &claims})
			if pool.HasCache() || !apierrors.IsForbidden(err) { // A daemon with no caches has no right to claims.
				failed = errors.Join(failed, err)
			}
			for _, claim := range claims.Items {
				if claim.Annotations["v1.runnerkit/manager"] != file.Name {
					continue
				}
				if err := client.Do(ctx, kube.Call{Method: http.MethodDelete, Resource: kube.Claims, Name: claim.Name}); !apierrors.IsNotFound(err) {
					failed = errors.Join(failed, err)
				}
			}
		}
	}
	return failed
}

// handOver leaves the Lease and the state to the garbage collector, since a running daemon would make them again.
func handOver(ctx context.Context, file *config.File) error {
	if file.Elector == nil || file.Elector.Kubernetes == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client, prefix := file.Elector.Kubernetes.Client(), runner.Owner{Manager: file.Name, Pool: file.Name}.Prefix()
	account, err := client.Account(ctx)
	if err != nil {
		return fmt.Errorf("the Lease %[1]sleader and the ConfigMap %[1]sstate: %w", prefix, err)
	}
	return errors.Join(client.SetOwner(ctx, kube.Leases, prefix+"leader", account), client.SetOwner(ctx, kube.ConfigMaps, prefix+"state", account))
}

// FindLeader returns the address of the daemon that leads the config at path.
func FindLeader(ctx context.Context, path string) (string, error) {
	file, err := config.Load(path)
	if err != nil {
		return "", err
	}
	dir, _ := file.StateDirectory() // Without one, nothing is remembered.
	stored, err := storeOf(file, dir).Load(ctx)
	if err == nil && stored.Leader == "" {
		err = errors.New("no leader has put its address in the state: give --addr")
	}
	return stored.Leader, err
}
