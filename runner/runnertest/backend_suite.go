package runnertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// BackendSuite tells [TestBackend] how to run a Backend.
type BackendSuite struct {
	// New is called once in each subtest. It returns two Backends with the same
	// settings, which share only their location: the second stands for the next
	// process. Subtests run in parallel, and may share a location too.
	New func(t *testing.T) (first, second runner.Backend)
	// Runner is the bottom layer of each instance's template, such as an image. It
	// must offer a POSIX /bin/sh and sleep.
	Runner runner.Template
	// Slow is a layer that keeps an instance pending for some seconds after Start
	// has returned, such as a setup container that sleeps. Leave it nil if Start
	// returns only once the command runs.
	Slow *runner.Template
	// Timeout bounds each call and each wait. Zero means two minutes.
	Timeout time.Duration
	// Synctest runs each subtest, with its call of New, in a [testing/synctest] bubble.
	Synctest bool

	// Each field below adds a demand, which a backend for real jobs should meet.

	// VolumePath is a path that the backend takes for a volume. A runner works there,
	// with mkdir, ln and chmod, and leaves what is hard to delete. Give Runner a user that is not root.
	VolumePath string
	// LargeOutput has a runner write 4 MB while nothing reads its log.
	LargeOutput bool
	// Unreachable returns a Backend whose engine does not answer. It must not seem to be empty.
	Unreachable func(t *testing.T) runner.Backend
}

// TestBackend checks the contract of [runner.Backend], and of each optional
// ability that the backend has. It starts about ten small instances under Manager
// names of its own, and removes them. Its subtests are parallel, so release what
// they share with t.Cleanup, not defer.
//
// It sets PROBE_MANAGER_ONLY in this process, to see that no runner inherits it.
// It sees only what the backend tells: test for yourself that Remove leaves nothing
// unlisted and, if there is no [runner.LogReader], that it kills.
func TestBackend(t *testing.T, suite BackendSuite) {
	t.Helper()
	require.NotNil(t, suite.New, "BackendSuite.New is required")
	require.NoError(t, os.Setenv(managerOnly, "1")) // t.Setenv would forbid a parallel caller.
	for _, test := range []struct {
		name string
		run  func(*backendTrial)
	}{
		{"DescribesItselfAlikeInEveryProcess", (*backendTrial).describes},
		{"UnknownNameIsNotFoundAndHarmless", (*backendTrial).unknownName},
		{"ReturnsOnceItsContextHasEnded", (*backendTrial).endedContext},
		{"RunsTheSpecOnceAndKeepsItsEnd", (*backendTrial).runsOnce},
		{"CompletesAnInterruptedStart", (*backendTrial).interruptedStart},
		{"ReportsAndFreesAFailedStart", (*backendTrial).failedStart},
		{"StopLetsTheRunnerExit", (*backendTrial).gracefulStop},
		{"StopSignalsOnce", (*backendTrial).signalsOnce},
		{"OutlivesItsStartUntilRemoveKills", (*backendTrial).removeKills},
		{"StoppedWhilePendingNeverRuns", (*backendTrial).stopWhilePending},
		{"KeepsOwnersApart", (*backendTrial).ownersApart},
		{"GivesAServerAnAddress", (*backendTrial).server},
		{"WatchReportsChanges", (*backendTrial).watches},
		{"CheckPassesAndLeavesNothing", (*backendTrial).checks},
		{"ValidatorAcceptsWhatRuns", (*backendTrial).validates},
		{"RecordsAFailureWithNoInstance", (*backendTrial).recordsFailure},
		{"FreesWhateverAJobLeaves", (*backendTrial).untidyJob},
		{"LosesNoOutputSilently", (*backendTrial).largeOutput},
		{"IsNotEmptyWhileUnreachable", (*backendTrial).unreachable},
	} {
		runTrial(t, test.name, suite.Timeout, suite.Synctest, func(t trial) {
			first, second := suite.New(t.T)
			test.run(&backendTrial{trial: t, suite: suite, first: first, second: second, phases: map[string]runner.Phase{}})
		})
	}
}

type backendTrial struct {
	trial
	suite         BackendSuite
	first, second runner.Backend
	// phases holds how far each instance has been seen to come.
	phases map[string]runner.Phase
}

// longGrace outlasts any trial, so that a backend has no excuse to kill.
const longGrace = time.Hour

// spec describes a new instance, which is removed when the trial ends.
func (t *backendTrial) spec(owner runner.Owner, p probe) runner.Spec {
	ref := runner.Ref{Owner: owner, Name: owner.NewName()}
	t.Cleanup(func() { assert.NoError(t, t.first.Remove(t.ctx(), ref), "Remove, to clean up") })
	return runner.Spec{
		Ref:      ref,
		Template: t.suite.Runner.Merge(p.template(ref.Name)),
		Labels: runner.Labels{
			Revision: "r1", Job: "job/1 é", Credential: "at-1", StopGrace: longGrace, CPU: 0.25, Memory: 64 << 20,
			Metadata: map[string]string{"Team name/é": awkwardText + "\n日本", "empty": "", "long": strings.Repeat("x", 7000)},
		},
	}
}

func (t *backendTrial) start(backend runner.Backend, spec runner.Spec) runner.Instance {
	t.Helper()
	ctx, cancel := context.WithCancel(t.ctx())
	instance, err := backend.Start(ctx, spec)
	cancel() // As a Manager does.
	require.NoError(t, err, "Start")
	require.GreaterOrEqual(t, instance.Phase, t.phases[spec.Name], "Start, repeated with one name, must not run the command again")
	require.Equal(t, spec.Name, instance.Name, "the name that Start returned")
	require.Equal(t, spec.Labels, instance.Labels, "the labels that Start returned")
	t.advance(instance)
	return instance
}

// lookup also checks what holds for every instance at every moment.
func (t *backendTrial) lookup(backend runner.Backend, ref runner.Ref) (runner.Instance, error) {
	t.Helper()
	instance, err := backend.Lookup(t.ctx(), ref)
	if err == nil {
		require.Equal(t, ref.Name, instance.Name, "the name that Lookup returned")
		t.advance(instance)
	}
	return instance, err
}

func (t *backendTrial) mustLookup(backend runner.Backend, ref runner.Ref) runner.Instance {
	t.Helper()
	instance, err := t.lookup(backend, ref)
	require.NoError(t, err, "Lookup")
	return instance
}

func (t *backendTrial) advance(instance runner.Instance) {
	t.Helper()
	require.NotEqual(t, "unknown", instance.Phase.String(), "Phase must be set")
	require.GreaterOrEqual(t, instance.Phase, t.phases[instance.Name], "a phase never goes back")
	t.phases[instance.Name] = instance.Phase
	if instance.Phase < runner.PhaseEnded {
		require.Nil(t, instance.Exit, "Exit of an instance that has not ended")
		require.Zero(t, instance.EndedAt, "EndedAt of an instance that has not ended")
	}
	shown := fmt.Sprintf("%+v %#v", instance, instance.Problem)
	require.NotContains(t, shown, probeSecret, "an Instance holds no secret")
	require.NotContains(t, shown, probeKey, "an Instance holds no secret")
}

// reach waits until the instance is in phase, and fails if it goes further.
func (t *backendTrial) reach(ref runner.Ref, phase runner.Phase) (instance runner.Instance) {
	t.Helper()
	t.await("the instance to be "+phase.String(), func() (err error) {
		if instance, err = t.lookup(t.first, ref); err != nil {
			return err
		}
		return unless(instance.Phase >= phase, "it is %s", describe(instance))
	})
	require.Equal(t, phase.String(), instance.Phase.String(),
		"the instance is %s, though nothing stopped or removed it; it must outlive the context of Start", describe(instance))
	return instance
}

func describe(i runner.Instance) string {
	return fmt.Sprintf("%s (progress %q, exit %+v, problem %v)", i.Phase, i.Progress, i.Exit, i.Problem)
}

// run starts the instance and waits until its probe can handle a signal.
func (t *backendTrial) run(spec runner.Spec) runner.Instance {
	t.Helper()
	t.start(t.first, spec)
	instance := t.reach(spec.Ref, runner.PhaseRunning)
	t.awaitLine(spec.Ref, probeStarted)
	return instance
}

// awaitLine waits for line in the log or, if the backend keeps none, for a while.
func (t *backendTrial) awaitLine(ref runner.Ref, line string) {
	t.Helper()
	if t.first.Describe().Logs == nil {
		time.Sleep(quietTime)
		return
	}
	t.await(fmt.Sprintf("%q in the log", line), func() error {
		lines, err := t.log(t.first, ref, runner.LogOptions{})
		return errors.Join(err, unless(slices.Contains(lines, line), "the log is %q", lines))
	})
}

func (t *backendTrial) log(backend runner.Backend, ref runner.Ref, opts runner.LogOptions) ([]string, error) {
	logs := backend.Describe().Logs
	if logs == nil {
		return nil, errors.ErrUnsupported
	}
	stream, err := logs.Log(t.ctx(), ref, opts)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	text, err := io.ReadAll(stream)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' }), err
}

// listed waits until backend lists exactly these instances of owner, none of them pending.
func (t *backendTrial) listed(backend runner.Backend, owner runner.Owner, names ...string) (all []runner.Instance) {
	t.Helper()
	slices.Sort(names)
	t.await(fmt.Sprintf("List to give %q, which is all that Start made and Remove has not freed, ended or not", names), func() (err error) {
		if all, err = backend.List(t.ctx(), owner); err != nil {
			return err
		}
		var got []string
		for _, instance := range all {
			require.True(t, owner.Owns(instance.Name), "List gave %s, which is another owner's", instance.Name)
			if instance.Phase < t.phases[instance.Name] || instance.Phase == runner.PhasePending {
				return fmt.Errorf("%s is still %s", instance.Name, instance.Phase)
			}
			got = append(got, instance.Name)
		}
		slices.Sort(got)
		return unless(slices.Equal(got, names), "it gives %q", got)
	})
	return all
}

// remove removes the instance, twice, and waits until no part of it is left.
func (t *backendTrial) remove(backend runner.Backend, ref runner.Ref) {
	t.Helper()
	require.NoError(t, backend.Remove(t.ctx(), ref), "Remove")
	t.await("Lookup to give ErrNotFound after Remove", func() error {
		instance, err := t.lookup(t.first, ref)
		return unless(isNotFound(err), "it gives %s, %v", describe(instance), err)
	})
	require.NoError(t, backend.Remove(t.ctx(), ref), "Remove, repeated")
	t.listed(t.first, ref.Owner)
}
