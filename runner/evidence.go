package runner

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

const (
	tailLines     = 50
	tailLineBytes = 1000
	// noisyTailLines is how far back a log is read for the lines that matter, if it may be mostly noise.
	noisyTailLines = 2000
	// noiseKept is how many lines of noise follow those in a tail.
	noiseKept = 10
	// evidenceTimeout bounds each read, so that one that hangs leaves time for the others.
	evidenceTimeout = 10 * time.Second
)

// examine learns what it can of a runner's end, or of its job's. Any part may be
// missing: a removal does not wait for ever on its explanation.
func examine(ctx context.Context, o *order) message {
	result, view, m := plan.Examined{Reply: o.reply(nil)}, o.runner, message{}
	if !o.Runner.Registered {
		return message{input: result}
	}
	readCtx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	read := func(what string, f func(context.Context) error) {
		_ = tryThrice(readCtx, func() error { return within(readCtx, evidenceTimeout, what, f) })
	}
	var found Instance
	if o.backend != nil && !o.Runner.CutOff {
		read("look up the instance", func(ctx context.Context) (err error) {
			found, err = lookUpInstance(ctx, o.backend, view.Ref)
			return err
		})
	}
	if found.Phase >= view.Instance.Phase && found.Phase < PhaseGone {
		if view.Instance.Phase >= PhaseEnded || o.Runner.StartFault != nil {
			found.Problem = cmp.Or(found.Problem, view.Instance.Problem)
		}
		view.Instance, view.Ended = found, view.Ended || found.Exit != nil
	}
	var last []string
	if view.Logs != nil && !o.Runner.CutOff {
		read("read the log", func(ctx context.Context) (err error) {
			last, m.tail, err = readTail(ctx, view, o.settings.providerInfo.Output)
			return err
		})
	}
	if o.Op == plan.Conclude {
		var verdict Verdict
		verdict, m.hookErr = judge(ctx, o.settings, view, last)
		result.Verdict = plan.Verdict{Ending: plan.Ending(verdict.Ending), Outcome: verdict.Outcome.forPlanner(), Fault: verdict.Diagnosis.fault()}
	}
	result.Instance = found.forPlanner()
	m.input, m.instances = result, []Instance{found}
	return m
}

// judge returns the zero verdict if the provider gives none.
func judge(ctx context.Context, s *settings, r Runner, tail []string) (verdict Verdict, err error) {
	j := s.providerInfo.Judge
	if j == nil {
		return Verdict{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	err = tryThrice(ctx, func() error {
		return within(ctx, hookTimeout, "judge a runner", func(ctx context.Context) error {
			answer, err := j.Judge(ctx, r, tail)
			if err == nil {
				verdict = answer
			}
			return err
		})
	})
	return verdict, err
}

// logTail is the end of a runner's log.
type logTail []logLine

// logLine has the ID of the latest job that the log had named by then, if any.
type logLine struct{ text, job string }

// lines leaves out those of other jobs, if the tail has any of the given one.
func (t logTail) lines(job string) (lines []string) {
	named := job != "" && slices.ContainsFunc(t, func(line logLine) bool { return line.job == job })
	for _, line := range t {
		if !named || line.job == job || line.job == "" {
			lines = append(lines, line.text)
		}
	}
	return lines
}

// readTail returns the last lines of r's log as they are, and as people get them: with
// any noise after the lines that matter. parser may be nil.
func readTail(ctx context.Context, r Runner, parser OutputParser) (last []string, tail logTail, err error) {
	options := LogOptions{Tail: tailLines}
	if parser != nil {
		options.Tail = noisyTailLines
	}
	log, err := r.Log(ctx, options)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer log.Close()
	var noise logTail
	var job string
	err = eachLine(log, func(line string) bool {
		var sign Sign
		if parser != nil {
			sign = parser.ParseOutput(line)
		}
		if last, job = appendLatest(last, line, tailLines), cmp.Or(sign.Job.ID, job); sign.Noise {
			noise = appendLatest(noise, logLine{line, job}, noiseKept)
		} else {
			tail = appendLatest(tail, logLine{line, job}, tailLines)
		}
		return ctx.Err() == nil
	})
	noise = noise[max(0, len(noise)+len(tail)-tailLines):]
	return last, slices.Concat(tail, noise), cmp.Or(err, ctx.Err())
}

// eachLine calls f with each line of log, cut to a bounded length, until f returns false.
func eachLine(log io.Reader, f func(line string) bool) error {
	lines := bufio.NewReaderSize(log, tailLineBytes)
	for inLongLine := false; ; {
		line, continues, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !inLongLine && !f(strings.ToValidUTF8(string(line), "?")) {
			return nil
		}
		inLongLine = continues
	}
}

// appendLatest appends item, and drops the oldest to keep at most limit.
func appendLatest[T any](list []T, item T, limit int) []T {
	return append(list[max(0, len(list)+1-limit):], item)
}
