package metrics

import (
	"slices"
	"unicode/utf8"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// ownValuesKept bounds the values of a label that users' code can choose.
	ownValuesKept = 32
	longestValue  = 128
	// otherValue stands for those past either bound.
	otherValue = "other"
)

// vocabulary admits the first values of a label that it meets.
type vocabulary []string

// admit returns value, or [otherValue] if there is no room for it or it cannot be a label's.
func (v *vocabulary) admit(value string) string {
	switch {
	case slices.Contains(*v, value):
	case len(*v) == ownValuesKept, value == "", len(value) > longestValue, !utf8.ValidString(value):
		return otherValue
	default:
		*v = append(*v, value)
	}
	return value
}

func builtInCauses() []runner.Cause {
	return []runner.Cause{
		runner.CauseInvalidSpec, runner.CauseImagePull, runner.CauseWrongArchitecture, runner.CauseBadCommand,
		runner.CauseOutOfMemory, runner.CauseDiskFull, runner.CauseUnschedulable, runner.CauseQuota,
		runner.CauseEvicted, runner.CauseSidecarFailed, runner.CauseNeverRegistered, runner.CauseCredentialRejected,
		runner.CauseRunnerOutdated, runner.CauseTLSTrust, runner.CauseClockSkew, runner.CauseRateLimited,
		runner.CauseUnreachable, runner.CauseTimedOut, runner.CauseVanished, runner.CauseJobFailed,
		runner.CauseExited, runner.CauseAborted, runner.CausePanic, runner.CauseHookFailed, runner.CauseInDoubt, runner.CauseLeftBehind,
	}
}

// cause is admit for a cause. A built-in one takes no room, and so is never crowded out.
func (v *vocabulary) cause(d *runner.Diagnosis) string {
	if slices.Contains(builtInCauses(), d.Cause) {
		return string(d.Cause)
	}
	return v.admit(string(d.Cause))
}

func results() []runner.Result {
	return []runner.Result{runner.ResultSucceeded, runner.ResultFailed, runner.ResultCancelled, runner.ResultUnknown}
}

func states() []runner.State {
	return []runner.State{
		runner.StateRegistering, runner.StateStarting, runner.StateIdle, runner.StateBusy,
		runner.StateDraining, runner.StateRemoving, runner.StateFailed,
	}
}

func modes() []runner.Mode {
	return []runner.Mode{
		runner.ModePending, runner.ModeStandby, runner.ModeActive, runner.ModePaused, runner.ModeDraining, runner.ModeStopped,
	}
}

func healths() []runner.Health {
	return []runner.Health{runner.HealthOK, runner.HealthDegraded, runner.HealthFailing}
}
