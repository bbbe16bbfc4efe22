package runner_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/runner"
)

func TestAnswersPrintAsWords(t *testing.T) {
	assert.Equal(t, "[unknown removed busy stop first unknown]",
		fmt.Sprint([]runner.Retirement{0, runner.RetireRemoved, runner.RetireBusy, runner.RetireStopFirst, 99}))
	assert.Equal(t, "[unknown worked retired failed unknown]",
		fmt.Sprint([]runner.Ending{runner.EndingUnknown, runner.EndingWorked, runner.EndingRetired, runner.EndingFailed, 99}))
}

func TestADiagnosisWithNoMessagePrintsItsCauseAlone(t *testing.T) {
	assert.EqualError(t, &runner.Diagnosis{Cause: runner.CauseEvicted}, "evicted")
	assert.EqualError(t, &runner.Diagnosis{Cause: runner.CauseEvicted, Message: "drained"}, "evicted: drained")
}
