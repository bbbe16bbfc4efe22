package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/importer"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "import FILE...", Short: "Convert the settings of ARC, the HCP Terraform Operator or Scalr's charts"}
	cmd.Long = `Convert the settings of ARC, the HCP Terraform Operator or Scalr's agent charts.

It reads Helm values and Kubernetes objects, in YAML or JSON; - is standard input.
The config goes to standard output, and uses the Secrets that you already have.
Each setting that is not carried over is named on standard error.`
	var options importer.Options
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "", "the `namespace` of the runners and their Secrets (default that in the files)")
	cmd.Flags().StringVar(&options.Name, "name", "runnerd", "the daemon's `name`, which no other daemon of these services may have")
	cmd.Flags().StringVar(&options.Release, "release", "", "the Helm release's `name`, which values do not hold (default the file's name)")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name the files to convert, or - for standard input")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		var inputs []importer.Input
		for _, path := range paths {
			input := importer.Input{Path: importer.StandardInput, Reader: cmd.InOrStdin()}
			if path != "-" {
				file, err := os.Open(path)
				if err != nil {
					return err
				}
				defer file.Close()
				input = importer.Input{Path: path, Reader: file}
			}
			inputs = append(inputs, input)
		}
		result, err := importer.Import(inputs, options)
		for _, remark := range result.Remarks {
			fmt.Fprintln(cmd.ErrOrStderr(), oneLine(remark.String()))
		}
		fmt.Fprint(cmd.OutOrStdout(), result.Config)
		return err
	}
	return cmd
}
