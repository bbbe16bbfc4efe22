// Runnerd runs pools of self-hosted runners from a config file, and says why a
// job is waiting. docs/runnerd.md is its manual.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	_ "time/tzdata" // Schedules must work in an image that has no zone files.

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
)

func main() {
	logKubernetesClient(slog.DiscardHandler) // It would write to standard error.
	os.Exit(execute(rootCommand()))
}

// execute returns the exit status.
func execute(root *cobra.Command) int {
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	root.PrintErrln(printable(err.Error()))
	return 1
}

// exitStatus ends a command that has already said what went wrong.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "runnerd",
		Short:   "Run pools of self-hosted runners, and say why a job is waiting",
		Version: api.Version(),

		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("With a config file:", runCommand(), validateCommand(), doctorCommand(), importCommand(), schemaCommand())
	group("With a running daemon:", statusCommand(), whyCommand(), jobsCommand(), usageCommand(), adviseCommand(),
		drainCommand(), abortCommand(), pauseCommand(), resumeCommand(),
		logsCommand(), clearCommand(), uninstallCommand(), reloadCommand(), execCommand(), leaseCommand())
	root.AddCommand(demoCommand(), standInCommand(), versionCommand())
	return root
}

func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("config", "c", "runnerd.yaml", "the config `file`, in YAML or JSON")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json")
	return path
}
