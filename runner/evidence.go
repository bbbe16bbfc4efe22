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

// readTail returns the last lines of r's log as they are, and as people get them: with
// any noise after the lines that matter. parser may be nil.
func readTail(ctx context.Context, r Runner, parser OutputParser) (last, tail []string, err error) {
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
	var noise []string
	err = eachLine(log, func(line string) bool {
		if last = appendLatest(last, line, tailLines); parser != nil && parser.ParseOutput(line).Noise {
			noise = appendLatest(noise, line, noiseKept)
		} else {
			tail = appendLatest(tail, line, tailLines)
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
