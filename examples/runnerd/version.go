package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "runnerd %s, %s, %s/%s\n", api.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
