package github

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// maxOutput is how much of a log is read. A runner that had no job writes far less.
	maxOutput = 8 << 20
	maxLine   = 4 << 10
)

// sign is something that the runner program says.
type sign int

const (
	signOutdated sign = iota
	signRoot
	signClock
	signUntrusted
	signSpent
	signUsedTwice
	signUnconfigured
	signDeleted
	signUnreachable
	signListening
	signJob
	signCount
)

// lineStart is what may precede the runner's own words: the mark of its
// diagnostics, which repeat them, and the time.
const lineStart = `^(?:\[RUNNER [^\]]*\] (?:WRITE (?:LINE|ERROR): )?)?(?:\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ: )?(?:An error occurred: )?`

var signPatterns = [signCount]*regexp.Regexp{
	signOutdated:     regexp.MustCompile(lineStart + `Runner version (\S+) is deprecated`),
	signRoot:         regexp.MustCompile(`^Must not run (?:interactively )?with sudo`),
	signClock:        regexp.MustCompile(lineStart + `(?:Failed to create a session\. )?The local machine's clock may be out of sync`),
	signUntrusted:    regexp.MustCompile(`The SSL connection could not be established|The remote certificate is invalid|UntrustedRoot|PartialChain`),
	signSpent:        regexp.MustCompile(lineStart + `Failed to create a session\. The runner registration has been deleted`),
	signUsedTwice:    regexp.MustCompile(lineStart + `(?:A session for this runner already exists|Stop retry on SessionConflictException)`),
	signUnconfigured: regexp.MustCompile(lineStart + `(?:Not configured\. Run config|Runner is not configured)`),
	signDeleted:      regexp.MustCompile(lineStart + `(?:The runner no longer exists on the server|Runner OAuth token has been revoked)`),
	signUnreachable:  regexp.MustCompile(lineStart + `Runner connect error: `),
	signListening:    regexp.MustCompile(lineStart + `(?:Listening for Jobs|Runner reconnected\.)`),
	signJob:          regexp.MustCompile(`^\[WORKER |` + lineStart + `(?:Running job: |Job .* completed with result: )`),
}

// output is what a runner's log says. A job can write anything there, but only
// after the runner has announced it, so once signJob is seen nothing else counts.
type output struct {
	// lines holds the last line that showed each sign.
	lines [signCount]string
	empty bool
	// whole says that all of the log was read, and flooded that it is too long for that.
	whole, flooded bool
}

func (o *output) has(s sign) bool { return o.lines[s] != "" }

func (o *output) add(line string) {
	o.empty = false
	for s := range signCount {
		if !signPatterns[s].MatchString(line) {
			continue
		}
		o.lines[s] = transport.Clean(line)
		if s == signListening {
			// The runner got over these.
			for _, passing := range []sign{signClock, signUntrusted, signUsedTwice, signUnreachable} {
				o.lines[passing] = ""
			}
		}
	}
}

// readOutput reads r's log, or tail if that cannot be had.
func readOutput(ctx context.Context, r runner.Runner, tail []string) *output {
	o := &output{empty: true}
	if log, err := r.Log(ctx, runner.LogOptions{}); err == nil {
		defer log.Close()
		limited := &io.LimitedReader{R: log, N: maxOutput}
		lines := bufio.NewReaderSize(limited, maxLine)
		for continued := false; err == nil && !o.has(signJob); {
			var line []byte
			fresh := !continued
			if line, continued, err = lines.ReadLine(); fresh && len(line) > 0 {
				o.add(string(line))
			}
		}
		o.flooded = limited.N == 0
		if o.whole = errors.Is(err, io.EOF) && !o.flooded; o.whole || o.flooded {
			return o
		}
	}
	for _, line := range tail {
		o.add(line)
	}
	return o
}
