package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logs RUNNER", Short: "Show a runner's output"}
	cmd.Long = `Show a runner's output, with its secrets redacted.

Of a runner that failed and is gone, it shows the last lines that were kept.`
	c := newClient(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the runner has ended")
	tail := cmd.Flags().Uint("tail", 0, "show only this many last `lines`")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return errors.New("name one runner: runnerd status --json lists them")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := fmt.Sprintf("/api/runners/%s/log?follow=%t&tail=%d", url.PathEscape(args[0]), *follow, *tail)
		resp, err := c.open(cmd.Context(), http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		for lines := bufio.NewReaderSize(resp.Body, 1<<20); ; {
			line, err := lines.ReadSlice('\n')
			fmt.Fprint(cmd.OutOrStdout(), printable(strings.ReplaceAll(string(line), "\r\n", "\n")))
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return fmt.Errorf("the log was cut short: %w", err)
			}
		}
	}
	return cmd
}
