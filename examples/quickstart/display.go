package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

// display prints whole lines from many goroutines, each after the name of its source.
type display struct {
	mu sync.Mutex
	to io.Writer
}

func (d *display) linef(source, format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintf(d.to, "%-7s %s\n", source, line)
	}
}

// follow shows the manager's events until stop is called.
func (d *display) follow(manager *runner.Manager) (stop func()) {
	events, cancel := manager.Subscribe(runner.EventPoolScaled, runner.EventPoolProblem, runner.EventRunnerChanged, runner.EventRunnerProgress)
	var shown sync.WaitGroup
	shown.Go(func() {
		for event := range events {
			d.event(event)
		}
	})
	return func() {
		cancel()
		shown.Wait()
	}
}

func (d *display) event(e runner.Event) {
	switch {
	case e.Kind == runner.EventPoolScaled:
		d.linef("pool", "scales to %d: %s", e.Desired, e.Message)
	case e.Kind == runner.EventPoolProblem && e.Diagnosis != nil:
		d.linef("pool", "%v", e.Diagnosis)
	case e.Kind == runner.EventRunnerProgress && e.Message != string(runner.StateStarting):
		d.linef("runner", "  %s: %s", e.Runner, e.Message)
	case e.Kind == runner.EventRunnerChanged && e.State == runner.StateStarting:
		d.linef("runner", "+ %s starts for %s", e.Runner, e.Metadata[jobKey])
	case e.Kind == runner.EventRunnerChanged && e.State == runner.StateGone:
		d.linef("runner", "- %s is gone", e.Runner)
	}
}

// ending says how a job ended and, if it failed, why.
func (d *display) ending(job string, result direct.Result, err error) {
	diagnosis, diagnosed := errors.AsType[*runner.Diagnosis](err)
	switch {
	case err == nil:
		d.linef(job, "succeeded")
	case errors.Is(err, context.Canceled):
		d.linef(job, "cancelled")
	case diagnosed:
		d.linef(job, "%s", explain(diagnosis))
	default:
		d.linef(job, "failed: %v", err)
	}
	if err == nil && result.OutputErr != nil {
		d.linef(job, "some output is missing: %v", result.OutputErr)
	}
}

func explain(d *runner.Diagnosis) string {
	lines := []string{"failed", "  cause:     " + string(d.Cause), "  message:   " + d.Message}
	if d.ExitCode != nil {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("  exit code: %d %s", *d.ExitCode, d.Signal), " "))
	}
	if d.Detail != "" {
		lines = append(lines, "  detail:    "+d.Detail)
	}
	label := "  log tail:  "
	for _, line := range d.LogTail {
		lines = append(lines, label+line)
		label = strings.Repeat(" ", len(label))
	}
	return strings.Join(append(lines, "  next step: "+d.Hint), "\n")
}

// maxLine bounds what is held back of a line that does not end.
const maxLine = 64 << 10

// lineWriter shows one job's output line by line.
type lineWriter struct {
	show    *display
	source  string
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.partial = append(w.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(w.partial) >= maxLine {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.show.linef(w.source, "| %s", bytes.TrimSuffix(w.partial, []byte("\n")))
		w.partial = w.partial[:0]
	}
}
