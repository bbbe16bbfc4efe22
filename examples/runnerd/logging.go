package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
)

// logFlags adds the flags of the log to cmd, and returns what makes their handler.
func logFlags(cmd *cobra.Command) func() (slog.Handler, error) {
	format := cmd.Flags().String("log-format", "text", "text or json")
	level := cmd.Flags().String("log-level", "info", "debug, info, warn or error")
	for flag, values := range map[string][]string{"log-format": {"text", "json"}, "log-level": {"debug", "info", "warn", "error"}} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	return func() (slog.Handler, error) {
		var least slog.Level
		if least.UnmarshalText([]byte(*level)) != nil {
			return nil, fmt.Errorf("--log-level is %q: give debug, info, warn or error", *level)
		}
		switch options := (&slog.HandlerOptions{Level: least}); *format {
		case "text":
			return slog.NewTextHandler(cmd.ErrOrStderr(), options), nil
		case "json":
			return slog.NewJSONHandler(cmd.ErrOrStderr(), options), nil
		default:
			return nil, fmt.Errorf("--log-format is %q: give text or json", *format)
		}
	}
}
