package runnertest

import (
	"context"
	"fmt"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

// SuiteProgram plays the commands that [TestBackend] starts, so that the suite can
// run on a wrapper around a fake [Backend].
func SuiteProgram() Program { return Func(playProbe) }

// playProbe does in Go what probeScript does in a shell.
func playProbe(ctx context.Context, p *Process) int {
	if p.Args()[0] != "/bin/sh" {
		return 127
	}
	fmt.Fprintln(p.Output, probeStarted)
	mode := probe(p.Getenv("PROBE_MODE"))
	switch {
	case mode == probeInspect:
		return inspect(p)
	case mode == probeDie:
		return exitKilled
	case p.Getenv("PROBE_SERVER") != "" && p.Getenv(runner.EnvPort) == "":
		return 18
	}
	for signals := 1; ; signals++ {
		select {
		case <-ctx.Done():
			return 0
		case <-p.Signals:
		}
		fmt.Fprintln(p.Output, probeSignaled)
		if mode == probeGraceful || signals > 1 {
			return exitStopped
		}
	}
}

func inspect(p *Process) int {
	text := p.Getenv("PROBE_TEXT")
	plain, _ := p.ReadFile(p.Getenv(runner.EnvFiles) + "/dir/plain.txt")
	key, _ := p.ReadFile(p.Getenv("PROBE_KEY_FILE"))
	for i, ok := range []bool{
		p.Getenv(runner.EnvName) == p.Getenv("PROBE_NAME"),
		text == awkwardText,
		slices.Equal(p.Args()[4:], []string{text, ""}),
		p.Getenv("PROBE_SECRET") == probeSecret,
		string(plain) == text+"\n",
		string(key) == probeKey,
	} {
		if !ok {
			return 11 + i
		}
	}
	fmt.Fprintf(p.Output, "to standard error\nvariable %s\nfile %s\ntext %s\n", p.Getenv("PROBE_SECRET"), key, text)
	return exitInspected
}
