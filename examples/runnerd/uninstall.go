package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
)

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
			if c.address, err = fleet.FindLeader(cmd.Context(), *path); err != nil {
				return err
			}
		}
		for said := ""; ; {
			answer, code, err := call[api.Uninstalling](cmd.Context(), c, http.MethodPost, "/api/uninstall")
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
