package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/kube"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

// uninstalling is the answer of POST /api/uninstall.
type uninstalling struct {
	// Waiting says what each pool that has not drained waits for.
	Waiting []string `json:"waiting,omitempty"`
}

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall", Short: "Drain every pool, so that deleting the daemon leaves nothing", Args: cobra.NoArgs}
	cmd.Long = `Drain every pool, so that deleting the daemon leaves nothing.

It waits for the jobs. On Kubernetes it then deletes the cache claims, and has the
Lease and the state go with the daemon's service account. The pools stay paused
until runnerd resume. Scale sets and agent pools stay at their services.`
	c := newClient(cmd)
	path := cmd.Flags().String("config", "", "find the leader through the state of this config `file`, in place of --addr")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *path != "" {
			if c.address, err = findLeader(cmd.Context(), *path); err != nil {
				return err
			}
		}
		for said := ""; ; {
			answer, code, err := call[uninstalling](cmd.Context(), c, http.MethodPost, "/api/uninstall")
			if err != nil {
				return err
			}
			if code == http.StatusOK {
				fmt.Fprintln(cmd.OutOrStdout(), "Every pool has drained. The daemon can be deleted.")
				return nil
			}
			if news := strings.Join(answer.Waiting, "\n"); news != said {
				said = news
				fmt.Fprintln(cmd.OutOrStdout(), printable(news))
			}
		}
	}
	return cmd
}

func findLeader(ctx context.Context, path string) (string, error) {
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

// serveUninstall answers 202 until nothing is left. Each request begins afresh, so a new leader carries on.
func (d *daemon) serveUninstall(w http.ResponseWriter, r *http.Request) {
	d.pauseAll(r.Context())
	patience, cancel := context.WithTimeout(r.Context(), drainPatience)
	defer cancel()
	var answer uninstalling
	for _, pool := range d.manager.Status().Pools {
		if err := d.manager.DrainPool(patience, pool.Name); err != nil && !errors.Is(err, runner.ErrNotFound) {
			answer.Waiting = append(answer.Waiting, pool.Name+": "+d.manager.Status().Pool(pool.Name).Reason)
		}
	}
	for name, pool := range d.remembered() {
		if len(pool.Former) > 0 {
			answer.Waiting = append(answer.Waiting, name+": runners are left at its old place")
		}
	}
	if slices.Sort(answer.Waiting); len(answer.Waiting) > 0 {
		<-patience.Done()
		respond(w, http.StatusAccepted, answer)
		return
	}
	file := d.setup.Load().File
	if err := errors.Join(deleteCaches(r.Context(), file), handOver(r.Context(), file)); err != nil {
		respond(w, http.StatusBadGateway, refusal{"every pool has drained, but some objects are left, to delete by hand: " + err.Error()})
		return
	}
	respond(w, http.StatusOK, answer)
}

// pauseAll keeps a standby that takes over from starting runners.
func (d *daemon) pauseAll(ctx context.Context) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if !d.leading {
		return
	}
	for _, pool := range d.setup.Load().File.Pools {
		d.memory.Edit(pool.Name, func(p *state.Pool) { p.Paused = true })
	}
	d.memory.save(ctx)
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
