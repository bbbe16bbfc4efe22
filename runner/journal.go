package runner

import (
	"errors"
	"slices"
	"strings"
	"time"
)

const (
	failuresKept = 20
	// noticeLife is how long a fault is shown that no later success can clear.
	noticeLife = 10 * time.Minute
)

// journal is what a pool tells people, and keeps for them from one term to the next.
type journal struct {
	pool string
	hub  *hub
	// failures are oldest first.
	failures []Failure
	notice   notice
}

// notice is a fault that is over, and is shown for a while.
type notice struct {
	diagnosis *Diagnosis
	until     time.Time
}

func (j *journal) publish(event Event) {
	event.Pool = j.pool
	j.hub.publish(event)
}

// addFailure folds a runner that failed without a job into an earlier one that
// failed alike, so that repeats push no other failure out.
func (j *journal) addFailure(failure Failure) {
	general := func(f Failure) string { return strings.ReplaceAll(f.Message, f.Runner, "") }
	i := slices.IndexFunc(j.failures, func(old Failure) bool {
		return failure.Job == Job{} && old.Job == Job{} && old.Cause == failure.Cause && general(old) == general(failure)
	})
	if i >= 0 {
		failure.Repeats = j.failures[i].Repeats + 1
		j.failures = slices.Delete(j.failures, i, i+1)
	}
	j.failures = appendLatest(j.failures, failure, failuresKept)
}

func (j *journal) latestFailures() []Failure {
	failures := make([]Failure, 0, len(j.failures))
	for _, failure := range slices.Backward(j.failures) {
		failure.Diagnosis = *failure.clone()
		failures = append(failures, failure)
	}
	return failures
}

func (j *journal) post(now time.Time, d *Diagnosis) {
	j.notice = notice{diagnosis: d.clone(), until: now.Add(noticeLife)}
}

// noteHookError shows a panic or a hang in a call whose errors are otherwise passed over.
func (j *journal) noteHookError(now time.Time, err error) {
	if isPanic(err) || errors.Is(err, errAbandoned) {
		j.post(now, diagnoseHook(err))
	}
}

func diagnoseHook(err error) *Diagnosis {
	if isPanic(err) {
		return Diagnose(err)
	}
	return &Diagnosis{Cause: CauseHookFailed, Message: err.Error(), Hint: CauseHookFailed.hint()}
}
