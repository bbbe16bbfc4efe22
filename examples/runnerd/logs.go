package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/runner"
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

func (d *daemon) serveLog(w http.ResponseWriter, r *http.Request) {
	name, query := r.PathValue("runner"), r.URL.Query()
	tail, err := strconv.ParseUint("0"+query.Get("tail"), 10, 31)
	if err != nil {
		respond(w, http.StatusBadRequest, refusal{"tail is not a number of lines"})
		return
	}
	follow, _ := strconv.ParseBool(query.Get("follow")) // Absent means false.
	log, err := d.manager.RunnerLog(r.Context(), name, runner.LogOptions{Tail: int(tail), Follow: follow})
	if errors.Is(err, runner.ErrNotFound) {
		if log = keptTail(d.manager.Status(), name, int(tail)); log == nil {
			respond(w, http.StatusNotFound, refusal{fmt.Sprintf("runner %q has no log, or is gone: runnerd status --json lists the runners", name)})
			return
		}
	} else if err != nil {
		d.refuse(w, r, err)
		return
	}
	defer log.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := streamWriter{w}
	_, _ = out.Write(nil) // The caller hears at once, though a followed runner may be silent.
	if _, err := io.Copy(out, log); err != nil {
		panic(http.ErrAbortHandler) // Only a broken stream tells the caller that there was more.
	}
	out.extend()
}

// keptTail returns the last lines of a runner that failed, or nil.
func keptTail(status runner.Status, name string, tail int) io.ReadCloser {
	for _, pool := range status.Pools {
		for _, failure := range pool.Failures {
			if lines := failure.LogTail; failure.Runner == name && len(lines) > 0 {
				if tail > 0 {
					lines = lines[max(0, len(lines)-tail):]
				}
				return io.NopCloser(strings.NewReader(strings.Join(lines, "\n") + "\n"))
			}
		}
	}
	return nil
}
