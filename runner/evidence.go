package runner

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"
)

const (
	tailLines     = 50
	tailLineBytes = 1000
	// evidenceTimeout bounds each read, so that one that hangs leaves time for the others.
	evidenceTimeout = 10 * time.Second
)

// evidence is what could be learnt of a runner's end, or of its job's. Any part
// may be missing: a removal does not wait for ever on its explanation.
type evidence struct {
	instance Instance
	tail     []string
	verdict  Verdict
	// err is the judge's.
	err error
}

func gather(ctx context.Context, s *settings, view Runner, judge bool) (found evidence) {
	readCtx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	read := func(what string, f func(context.Context) error) {
		_ = persist(readCtx, func() error { return within(readCtx, evidenceTimeout, what, f) })
	}
	read("look up the instance", func(ctx context.Context) (err error) {
		found.instance, err = lookUpInstance(ctx, s, view.Ref)
		return err
	})
	if found.instance.Phase >= view.Instance.Phase && found.instance.Phase < PhaseGone {
		if view.Ended {
			found.instance.Problem = cmp.Or(found.instance.Problem, view.Instance.Problem)
		}
		view.Instance, view.Ended = found.instance, found.instance.Phase == PhaseEnded
	}
	if view.Logs != nil {
		read("read the log", func(ctx context.Context) (err error) {
			found.tail, err = readTail(ctx, view)
			return err
		})
	}
	if j := s.providerInfo.Judge; judge && j != nil {
		judgeCtx, cancel := context.WithTimeout(ctx, hookTimeout)
		defer cancel()
		found.err = persist(judgeCtx, func() error {
			return within(judgeCtx, hookTimeout, "judge a runner", func(ctx context.Context) error {
				verdict, err := j.Judge(ctx, view, found.tail)
				if err == nil {
					found.verdict = verdict
				}
				return err
			})
		})
	}
	return found
}

// readTail returns the last lines of r's log, each cut to a bounded length.
func readTail(ctx context.Context, r Runner) ([]string, error) {
	log, err := r.Log(ctx, LogOptions{Tail: tailLines})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer log.Close()
	var tail []string
	lines := bufio.NewReaderSize(log, tailLineBytes)
	for inLongLine := false; ctx.Err() == nil; {
		line, continues, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return tail, nil
		} else if err != nil {
			return tail, err
		}
		if !inLongLine {
			tail = append(tail[max(0, len(tail)+1-tailLines):], strings.ToValidUTF8(string(line), "?"))
		}
		inLongLine = continues
	}
	return tail, ctx.Err()
}
