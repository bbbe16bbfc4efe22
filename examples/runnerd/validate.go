package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check a config file, and print its pools as understood",
		Long: `Check a config file, and print its pools as understood.

It opens no connection and reads no credential. The exit status is 1 on a mistake.`,
		Args: cobra.NoArgs,
	}
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := config.Load(*path)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n# The file is valid, with %s.\n", printable(file.Describe()), count(len(file.Pools), "pool"))
		for _, warning := range file.Warnings() {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", oneLine(warning.String()))
		}
		return nil
	}
	return cmd
}
