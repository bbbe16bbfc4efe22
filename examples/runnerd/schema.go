package main

import (
	_ "embed"
	"io"

	"github.com/spf13/cobra"
)

// schema is written by the tests of package config.
//
//go:embed runnerd.schema.json
var schema string

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config file's JSON Schema, for an editor",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), schema)
			return err
		},
	}
}
