package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner"
)

// printable keeps a job's text from steering the terminal. Line breaks stay.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// oneLine is printable for a text that must not pass for further lines or columns.
func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func span(d time.Duration) string { return config.Duration(max(d, 0).Round(time.Second)).String() }

// printField prints a labelled line, unless text is empty.
func printField(w io.Writer, label, text string) {
	if text != "" {
		fmt.Fprintf(w, "  %-9s %s\n", label, oneLine(text))
	}
}

// printDiagnosis prints the cause, the mend and the evidence.
func printDiagnosis(w io.Writer, d *runner.Diagnosis) {
	printField(w, "Cause", d.Error())
	printField(w, "Do", d.Hint)
	if !strings.Contains(d.Message, d.Detail) {
		printField(w, "Detail", d.Detail)
	}
	printField(w, "Facts", describeFacts(d))
	for _, line := range d.LogTail {
		if strings.TrimSpace(line) == "" {
			continue
		}
		fmt.Fprintf(w, "    | %s\n", printable(strings.ReplaceAll(line, "\n", " ")))
	}
}

func describeFacts(d *runner.Diagnosis) string {
	var facts []string
	add := func(known bool, format string, args ...any) {
		if known {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	if d.ExitCode != nil {
		add(true, "exit code %d", *d.ExitCode)
	}
	f := d.Facts
	add(d.Signal != "", "signal %s", d.Signal)
	add(f.Image != "", "image %s", f.Image)
	add(f.ImageArchitecture != "", "built for %s", f.ImageArchitecture)
	add(f.Host != "", "host %s", f.Host)
	add(f.HostArchitecture != "", "on %s", f.HostArchitecture)
	add(f.MemoryLimit > 0, "memory limit %s", config.Size(f.MemoryLimit))
	add(f.MemoryPeak > 0, "memory peak %dMi", (f.MemoryPeak+1<<19)>>20)
	add(f.OOMKilled != nil && *f.OOMKilled, "a process was killed for memory")
	add(f.OOMKilled != nil && !*f.OOMKilled, "no process was killed for memory")
	return strings.Join(facts, ", ")
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
