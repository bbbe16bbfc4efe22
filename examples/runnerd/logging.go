package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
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

// logKubernetesClient sends the Kubernetes client's own log to handler.
func logKubernetesClient(handler slog.Handler) {
	klog.SetSlogLogger(slog.New(withoutCancellations{handler}))
}

// withoutCancellations drops the lines about calls that their caller gave up. The
// Kubernetes client logs those as errors, though nothing is wrong.
type withoutCancellations struct{ slog.Handler }

func (h withoutCancellations) Handle(ctx context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		if err, ok := attr.Value.Any().(error); ok && errors.Is(err, context.Canceled) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, record)
}

func (h withoutCancellations) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withoutCancellations{h.Handler.WithAttrs(attrs)}
}

func (h withoutCancellations) WithGroup(name string) slog.Handler {
	return withoutCancellations{h.Handler.WithGroup(name)}
}
