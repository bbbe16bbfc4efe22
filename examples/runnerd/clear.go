package main

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
)

func clearCommand() *cobra.Command {
	cmd, c := poolCommand("clear", "Remove now what is left of a dropped or moved pool, and kill any job there")
	cmd.Long = `Remove now what is left of a dropped or moved pool, and kill any job there.

It is for what runnerd status names as left over, and needs no credential of the
provider. It touches no runner that was made with the pool's present settings.`
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		answer, _, err := call[api.Cleared](cmd.Context(), c, http.MethodPost, poolPath(args[0], "clear"))
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. At the provider, delete any runner or token that is left whose name has %s in it.\n",
				count(len(answer.Runners), "runner"), oneLine(answer.Prefix))
		}
		return err
	}
	return cmd
}
