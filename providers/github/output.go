package github

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// maxOutput is how much of a log is read. A runner that had no job writes far less.
	maxOutput = 8 << 20
	maxLine   = 4 << 10
	// lastLines reaches back to the worker's exit, after which come some 100 lines of diagnostics.
	lastLines = 1000
)

// sign is something that the runner program says.
type sign int

// A line shows the first of these that fits. Those that hold a job's name come
// first, so that the name is never taken for anything else.
const (
	signJob sign = iota
	signJobEnded
	signListening
	signReconnected
	signWorkerExited
	signListenerExited
	signListenerCrashed
	signRestarting
	signOutdated
	signRoot
	signUnlistable
	signClock
	signUntrusted
	signSpent
	signUsedTwice
	signUnconfigured
	signCorrupt
	signDeleted
	signUnreachable
	signError
	signNone
)

const (
	errorStart   = `^(?:An error occurred: )?`
	connectError = `^Runner connect error: `
)

// signPatterns match a line without its prefix. A group holds what the sign names.
var signPatterns = [signNone]*regexp.Regexp{
	signJob:             regexp.MustCompile(`^Running job: (.*)`),
	signJobEnded:        regexp.MustCompile(`^Job .* completed with result: (\w*)`),
	signListening:       regexp.MustCompile(`^Listening for Jobs`),
	signReconnected:     regexp.MustCompile(`^Runner reconnected\.`),
	signWorkerExited:    regexp.MustCompile(`^Worker finished for job \S+ Code: (\d{1,3})$`),
	signListenerExited:  regexp.MustCompile(`^Runner listener exit with (?:0 return|terminated|Session|deprecated)`),
	signListenerCrashed: regexp.MustCompile(`^Exiting with unknown error code: (\d{1,3})$`),
	signRestarting:      regexp.MustCompile(`^Runner listener exit with retryable error`),
	// Before 2.333.0, only the refusal of a version is printed with this spelling. The service words the rest.
	signOutdated:     regexp.MustCompile(`^(?:An error occurr?ed: )?Runner version (\S+) is deprecated|^An error occured: `), //nolint:misspell // The runner's own.
	signRoot:         regexp.MustCompile(`^Must not run (?:interactively )?with sudo`),
	signUnlistable:   regexp.MustCompile(errorStart + `Permission to read the directory contents is required`),
	signClock:        regexp.MustCompile(`^(?:Failed to create a session\. )?The local machine's clock may be out of sync|` + connectError + `.*Current server time is`),
	signUntrusted:    regexp.MustCompile(`The SSL connection could not be established|The remote certificate is invalid|UntrustedRoot|PartialChain`),
	signSpent:        regexp.MustCompile(errorStart + `(?:Failed to create a session\. )?The runner registration has been deleted`),
	signUsedTwice:    regexp.MustCompile(`^(?:A session for this runner already exists|Stop retry on SessionConflictException)|` + connectError + `(?:Error: Conflict|.*already has an active session)`),
	signUnconfigured: regexp.MustCompile(errorStart + `(?:Not configured\. Run config|Runner is not configured)`),
	signCorrupt:      regexp.MustCompile(errorStart + `(?:The input is not a valid Base-64 string|Unterminated string\.|Unexpected end when)`),
	signDeleted:      regexp.MustCompile(errorStart + `(?:The runner no longer exists on the server|Runner OAuth token has been revoked)`),
	signUnreachable:  regexp.MustCompile(connectError),
	signError:        regexp.MustCompile(`^(?:An error occurred: |Unhandled exception\. )`),
}

// linePrefix is what may precede the runner's own words: the mark of its
// diagnostics, which repeat them, and the time.
var linePrefix = regexp.MustCompile(`^(?:\[RUNNER [^\]]*\] ?(?:WRITE (?:LINE|ERROR): )?)?(?:\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ: )?`)

// statement is a line of output, and what it shows.
type statement struct {
	sign sign
	line string
	// subject is what the sign names: a job, its result, a version or an exit code.
	subject string
	// diagnostic marks a line that is printed only with ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT.
	diagnostic bool
}

func parseLine(line string) statement {
	line = strings.TrimRight(line[:min(len(line), maxLine)], "\r\n")
	if strings.HasPrefix(line, "[WORKER ") {
		return statement{sign: signJob, line: line, diagnostic: true}
	}
	s := statement{line: line, diagnostic: strings.HasPrefix(line, "[RUNNER ")}
	words := line[len(linePrefix.FindString(line)):]
	for ; s.sign < signNone; s.sign++ {
		if match := signPatterns[s.sign].FindStringSubmatch(words); match != nil {
			s.subject = strings.Join(match[1:], "")
			break
		}
	}
	return s
}

// crashCode returns the exit code of the listener or the worker if s says that it died, or else 0.
func (s statement) crashCode() int {
	// A worker that ends well exits with 100 plus the number of its job's result.
	const firstResult, lastResult = 100, 105
	code, _ := strconv.Atoi(s.subject)
	if s.sign == signListenerCrashed || s.sign == signWorkerExited && (code < firstResult || code > lastResult) {
		return code
	}
	return 0
}

// ParseOutput implements [runner.OutputParser].
func (p *provider) ParseOutput(line string) runner.Sign {
	s := parseLine(line)
	shown := runner.Sign{Noise: s.diagnostic && s.crashCode() == 0}
	switch s.sign {
	case signListening:
		shown.Presence = runner.PresenceIdle
	case signJob:
		shown.Presence, shown.Job.Name = runner.PresenceBusy, transport.Clean(s.subject)
	case signJobEnded:
		shown.Presence = runner.PresenceBusy
	case signClock, signUntrusted, signUsedTwice, signUnreachable, signRestarting:
		// After these the runner tries again. After any other it exits, and is judged.
		shown.Trouble = p.client.explain(s, runner.Runner{})
	}
	return shown
}

// output is what a runner's log says.
type output struct {
	// last holds the last statement of each sign.
	last  [signNone + 1]statement
	empty bool
	// listened says that the runner got as far as asking for jobs.
	listened bool
	// whole says that all of the log was read, and flooded that it is too long for that.
	whole, flooded bool
}

func (o *output) has(s sign) bool { return o.last[s].line != "" }

func (o *output) hadJob() bool { return o.has(signJob) || o.has(signJobEnded) }

func (o *output) forget(signs ...sign) {
	for _, s := range signs {
		o.last[s] = statement{}
	}
}

func (o *output) add(line string) {
	s := parseLine(line)
	o.empty, o.last[s.sign] = false, s
	switch s.sign {
	case signListening, signReconnected:
		o.listened = true
		o.forget(signClock, signUntrusted, signUsedTwice, signUnreachable, signRestarting, signError)
	case signListenerExited:
		// run.sh has the last word, whatever a job wrote before.
		o.forget(signListenerCrashed)
	}
}

// read adds r's log, or its last lines if tail is positive, until enough reports true.
func (o *output) read(ctx context.Context, r runner.Runner, tail int, enough func() bool) {
	log, err := r.Log(ctx, runner.LogOptions{Tail: tail})
	if err != nil {
		return
	}
	defer log.Close()
	limited := &io.LimitedReader{R: log, N: maxOutput}
	lines := bufio.NewReaderSize(limited, maxLine)
	for continued := false; err == nil && !enough(); {
		var line []byte
		fresh := !continued
		if line, continued, err = lines.ReadLine(); fresh && len(line) > 0 {
			o.add(string(line))
		}
	}
	o.flooded = limited.N == 0
	o.whole = errors.Is(err, io.EOF) && !o.flooded
}

func (o *output) addAll(lines []string) {
	for _, line := range lines {
		o.add(line)
	}
}

// readStart reads r's log up to its job, or tail if that cannot be had. A job can
// write anything to the log, but only after the runner has announced it.
func readStart(ctx context.Context, r runner.Runner, tail []string) *output {
	o := &output{empty: true}
	if o.read(ctx, r, 0, o.hadJob); !o.whole && !o.flooded {
		o.addAll(tail)
	}
	return o
}

// readEnd reads the end of r's log, unless tail shows a job that succeeded.
func readEnd(ctx context.Context, r runner.Runner, tail []string) *output {
	var short, long output
	if short.addAll(tail); short.succeeded() {
		return &short
	}
	if long.read(ctx, r, lastLines, func() bool { return false }); !long.whole {
		return &short
	}
	return &long
}

func (o *output) succeeded() bool {
	return strings.HasPrefix(o.last[signJobEnded].subject, "Succeeded") && !o.has(signListenerCrashed)
}
