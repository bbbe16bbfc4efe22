package direct

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

// job is a command or a lease, from its submission to its end.
type job struct {
	kind     kind
	info     runner.Job
	poolName string
	labels   []string
	metadata map[string]string

	pool *pool
	// seq orders the jobs of a pool by when they joined it.
	seq  uint64
	seat *seat // Nil while the job has no runner.
	// began says that the command was seen to run, or that the lease was granted.
	began bool
	// setbacks counts the runners that were lost before the job began.
	setbacks int

	// done is closed when the job has ended, after which the two below are fixed.
	done   chan struct{}
	result runner.Result
	err    error

	command *commandState
	lease   *Lease
	key     string
}

func newJob(k kind, name, pool string, labels []string, metadata map[string]string) *job {
	return &job{
		kind:     k,
		info:     runner.Job{ID: strings.ToLower(rand.Text()[:16]), Name: name, QueuedAt: time.Now()},
		poolName: pool,
		labels:   slices.Clone(labels),
		metadata: maps.Clone(metadata),
		done:     make(chan struct{}),
	}
}

// Limits on what a job carries into labels and events.
const (
	maxNameLength   = 1 << 10
	maxMetadataSize = 4 << 10
)

func (j *job) validate(mistakes *fields.List) {
	if len(j.info.Name) > maxNameLength {
		mistakes.Addf("Name", "has %d bytes: give at most %d", len(j.info.Name), maxNameLength)
	}
	size, plain := 0, true
	for key, value := range j.metadata {
		size += len(key) + len(value)
		plain = plain && key != "" && utf8.ValidString(key) && utf8.ValidString(value)
	}
	if !plain {
		mistakes.Addf("Metadata", "has an empty key or binary data: give each entry a key, and use UTF-8 text")
	}
	if size > maxMetadataSize {
		mistakes.Addf("Metadata", "has %d bytes: give at most %d", size, maxMetadataSize)
	}
}

// bound reports whether the job needs a runner that was started for it. A lease
// does only if its metadata must reach the instance.
func (j *job) bound() bool { return j.kind == commands || len(j.metadata) > 0 }

func (j *job) ended() bool { return j.result != "" }

// end answers the job's caller, unless that was done before.
func (j *job) end(result runner.Result, err error) {
	if j.ended() {
		return
	}
	j.result, j.err = result, err
	if j.command != nil {
		j.command.endedAt = cmp.Or(j.command.endedAt, time.Now())
	}
	j.pool.remove(j)
	close(j.done)
	if j.lease != nil {
		j.lease.cancel(err)
	}
	if !j.began {
		j.pool.dispatcher.freeKey(j)
	}
	j.pool.settle()
}

// cancel ends the job for its caller's reason, and dismisses its runner.
func (j *job) cancel(reason error) {
	if j.ended() {
		return
	}
	if !j.began {
		reason = fmt.Errorf("%w, while %s", reason, j.pool.holdUp(j))
	}
	if j.seat != nil {
		j.pool.dismiss(j.seat)
	}
	j.end(runner.ResultCancelled, reason)
}

// maxSetbacks is how many runners a lease may lose to passing faults before it has
// begun. Refusals for capacity do not count: they are waited out.
const maxSetbacks = 3

// survives reports whether j should wait for another runner, after the one in
// record was lost before j began on it.
func (j *job) survives(record runner.Record) bool {
	if errors.Is(record.Err, runner.ErrNoCapacity) || errors.Is(record.Err, runner.ErrRateLimited) {
		return true
	}
	if j.kind == commands {
		return false // It may have run unseen, and must not run twice.
	}
	j.setbacks++
	passing := !failed(record) || errors.Is(record.Err, runner.ErrTemporary)
	if d := record.Diagnosis; d != nil {
		passing = passing || d.Cause == runner.CauseEvicted || d.Cause == runner.CauseVanished
	}
	return passing && j.setbacks < maxSetbacks
}

func failed(record runner.Record) bool { return record.Diagnosis != nil || record.Err != nil }

func (j *job) outcome() *runner.Outcome {
	outcome := &runner.Outcome{Runner: j.seat.name, Job: j.info, Result: j.result}
	if j.result == runner.ResultFailed {
		outcome.Detail = j.err.Error()
	}
	return outcome
}

// failure is the error of a job that its runner failed. It matches both the
// diagnosis and the error with which the start failed, if it did.
type failure struct {
	diagnosis *runner.Diagnosis
	start     error
}

// failureOf explains record's runner to a caller, by fallback if nothing else does.
func failureOf(record runner.Record, fallback runner.Diagnosis) error {
	diagnosis := record.Diagnosis
	if diagnosis == nil {
		diagnosis = runner.Diagnose(record.Err)
	}
	if diagnosis == nil {
		diagnosis = runner.Diagnose(&fallback)
		if exit := record.Instance.Exit; exit != nil {
			diagnosis.ExitCode, diagnosis.Signal = new(exit.Code), exit.Signal
		}
	}
	return &failure{diagnosis: new(*diagnosis), start: record.Err}
}

func (f *failure) Error() string { return f.diagnosis.Error() }

func (f *failure) Unwrap() []error {
	if f.start == nil {
		return []error{f.diagnosis}
	}
	return []error{f.diagnosis, f.start}
}

// contextError returns an error that matches both ctx's error and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
