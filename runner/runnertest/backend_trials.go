package runnertest

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner"
)

func (t *backendTrial) describes() {
	first, second := t.first.Describe(), t.second.Describe()
	assert.NotEmpty(t, first.Kind, "Kind")
	assert.Equal(t, first.Kind, second.Kind, "Kind")
	assert.Equal(t, first.Location, second.Location, "Location")
	assert.Equal(t, first.Revision, second.Revision, "Revision")
}

func (t *backendTrial) unknownName() {
	ref := runner.Ref{Owner: t.owner, Name: t.owner.NewName()}
	assert.NoError(t, t.first.Stop(t.ctx(), ref, runner.StopOptions{Grace: longGrace}), "Stop")
	_, err := t.first.Lookup(t.ctx(), ref)
	assert.ErrorIs(t, err, runner.ErrNotFound, "Lookup")
	assert.NoError(t, t.first.Remove(t.ctx(), ref), "Remove")
	if t.first.Describe().Logs != nil {
		_, err = t.log(t.first, ref, runner.LogOptions{})
		assert.ErrorIs(t, err, runner.ErrNotFound, "Log")
	}
	t.listed(t.first, t.owner)
}

// endedContext accepts any answer: a call that needs no wait may as well succeed.
func (t *backendTrial) endedContext() {
	spec, ctx := t.spec(t.owner, probeDie), cancelled()
	t.returns("Start", func() { _, _ = t.first.Start(ctx, spec) })
	t.returns("List", func() { _, _ = t.first.List(ctx, t.owner) })
	t.returns("Lookup", func() { _, _ = t.first.Lookup(ctx, spec.Ref) })
	t.returns("Stop", func() { _ = t.first.Stop(ctx, spec.Ref, runner.StopOptions{}) })
	t.returns("Remove", func() { _ = t.first.Remove(ctx, spec.Ref) })
	t.remove(t.first, spec.Ref)
}

func (t *backendTrial) runsOnce() {
	spec := t.spec(t.owner, probeInspect)
	t.start(t.first, spec)
	ended := t.reach(spec.Ref, runner.PhaseEnded)
	output, _ := t.log(t.first, spec.Ref, runner.LogOptions{})
	require.NotNil(t, ended.Exit, "Exit of an instance that is %s", describe(ended))
	require.Equal(t, runner.Exit{Code: exitInspected}, *ended.Exit, "the probe's exit (%s); its log is %q", probeCodes, output)
	assert.Nil(t, ended.Problem, "a mere exit code is no Problem")
	assert.NotZero(t, ended.CreatedAt, "CreatedAt")
	assert.NotZero(t, ended.StartedAt, "StartedAt")
	assert.NotZero(t, ended.EndedAt, "EndedAt")
	assert.Zero(t, ended.StoppedAt, "StoppedAt of an instance that nobody stopped")

	assert.Equal(t, runner.PhaseEnded, t.start(t.second, spec).Phase, "Start, repeated after the end")
	for _, adopted := range append(t.listed(t.second, t.owner, spec.Name), t.mustLookup(t.second, spec.Ref)) {
		assert.Equal(t, runner.PhaseEnded, adopted.Phase, "Phase in the next process")
		assert.Equal(t, spec.Labels, adopted.Labels, "Labels in the next process")
		assert.Equal(t, ended.Exit, adopted.Exit, "Exit in the next process")
	}
	assert.WithinDuration(t, ended.StartedAt, t.mustLookup(t.second, spec.Ref).StartedAt, 0, "the command must not run twice")
	if t.second.Describe().Logs != nil {
		t.readsEndedLog(spec.Ref)
	}
	require.NoError(t, t.second.Stop(t.ctx(), spec.Ref, runner.StopOptions{Grace: longGrace}), "Stop of an ended instance")
	t.remove(t.second, spec.Ref)
}

// readsEndedLog uses the second backend, which was never told the secrets.
func (t *backendTrial) readsEndedLog(ref runner.Ref) {
	want := []string{probeStarted, "to standard error", "variable " + redact.Mask, "file " + redact.Mask, "text " + awkwardText}
	whole, err := t.log(t.second, ref, runner.LogOptions{})
	require.NoError(t, err, "Log")
	require.Subset(t, whole, want, "the log holds both streams, with each of Template.SecretValues replaced by %q, in the next process too", redact.Mask)
	assert.Equal(t, 1, count(whole, probeStarted), "the command must run once")

	tail, err := t.log(t.second, ref, runner.LogOptions{Tail: 2})
	require.NoError(t, err, "Log with Tail")
	assert.Equal(t, whole[len(whole)-2:], tail, "Log with Tail")

	followed, err := t.log(t.second, ref, runner.LogOptions{Follow: true})
	require.NoError(t, err, "Log with Follow, after the end")
	assert.ElementsMatch(t, whole, followed, "Log with Follow, after the end")
}

func count(lines []string, line string) int {
	return len(slices.DeleteFunc(slices.Clone(lines), func(l string) bool { return l != line }))
}

func (t *backendTrial) interruptedStart() {
	spec := t.spec(t.owner, probeDie)
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	t.returns("Start, after its context ended,", func() { _, _ = t.first.Start(ctx, spec) })
	t.await("a repeated Start to succeed", func() error {
		_, err := t.second.Start(t.ctx(), spec)
		return err
	})
	ended := t.reach(spec.Ref, runner.PhaseEnded)
	require.NotNil(t, ended.Exit, "Exit of an instance that is %s", describe(ended))
	assert.Equal(t, exitKilled, ended.Exit.Code, "Code is 128 plus the signal's number")
	assert.Contains(t, []string{"", "SIGKILL"}, ended.Exit.Signal, "Signal")
	if lines, err := t.log(t.first, spec.Ref, runner.LogOptions{}); err == nil {
		assert.Equal(t, 1, count(lines, probeStarted), "the command must run once")
	}
	t.listed(t.first, t.owner, spec.Name)
	t.remove(t.first, spec.Ref)
}

func (t *backendTrial) failedStart() {
	spec := t.spec(t.owner, probeDie)
	spec.Command = []string{"/no/such/command"}
	if _, err := t.first.Start(t.ctx(), spec); err != nil {
		assert.ErrorAs(t, err, new(*runner.Error), "the error of Start")
		assert.NotContains(t, err.Error(), probeSecret, "an error holds no secret")
	} else {
		ended := t.reach(spec.Ref, runner.PhaseEnded)
		assert.True(t, ended.Problem != nil || ended.Exit != nil && ended.Exit.Code != 0,
			"a missing command must show as a Problem or an exit code, but the instance is %s", describe(ended))
	}
	t.remove(t.second, spec.Ref)
}

// left waits until a stopped instance has ended. It may vanish, as a pod does.
func (t *backendTrial) left(ref runner.Ref, check func(runner.Instance)) {
	t.Helper()
	t.await("the stopped instance to end", func() error {
		instance, err := t.lookup(t.first, ref)
		if isNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		check(instance)
		return unless(instance.Phase >= runner.PhaseEnded, "it is %s", describe(instance))
	})
}

func (t *backendTrial) gracefulStop() {
	spec := t.spec(t.owner, probeGraceful)
	t.run(spec)
	var stream io.ReadCloser
	if logs := t.first.Describe().Logs; logs != nil {
		var err error
		stream, err = logs.Log(t.ctx(), spec.Ref, runner.LogOptions{Follow: true})
		require.NoError(t, err, "Log with Follow")
		defer stream.Close()
	}
	require.NoError(t, t.second.Stop(t.ctx(), spec.Ref, runner.StopOptions{Grace: longGrace}), "Stop")
	if stream != nil {
		output, err := io.ReadAll(stream)
		require.NoError(t, err, "a followed log ends with its instance")
		assert.Contains(t, string(output), probeStarted+"\n"+probeSignaled, "a followed log gives all output")
	}
	t.left(spec.Ref, func(instance runner.Instance) {
		if instance.Phase != runner.PhaseGone {
			require.NotZero(t, instance.StoppedAt, "StoppedAt")
		}
		if instance.Exit != nil {
			require.Equal(t, exitStopped, instance.Exit.Code, "the runner must exit by itself, on SIGTERM")
		}
	})
	t.remove(t.first, spec.Ref)
}

func (t *backendTrial) signalsOnce() {
	spec := t.spec(t.owner, probeStubborn)
	running := t.run(spec)
	assert.NotZero(t, running.CreatedAt, "CreatedAt")
	assert.NotZero(t, running.StartedAt, "StartedAt")
	assert.Zero(t, running.StoppedAt, "StoppedAt before Stop")
	assert.Equal(t, runner.PhaseRunning, t.start(t.second, spec).Phase, "Start, repeated while it runs")
	if marker := t.second.Describe().BusyMarker; marker != nil {
		for _, busy := range []bool{true, true, false, true} {
			require.NoError(t, marker.MarkBusy(t.ctx(), spec.Ref, busy), "MarkBusy(%t)", busy)
		}
	}
	if surveyor := t.second.Describe().Surveyor; surveyor != nil {
		refs, err := surveyor.Survey(t.ctx())
		require.NoError(t, err, "Survey")
		assert.True(t, slices.Contains(refs, spec.Ref) || slices.Contains(refs, runner.Ref{Name: spec.Name}), "Survey finds a running instance")
	}

	opts := runner.StopOptions{Grace: longGrace}
	require.NoError(t, t.first.Stop(t.ctx(), spec.Ref, opts), "Stop must not wait for the exit")
	stopped := t.mustLookup(t.second, spec.Ref)
	require.NotZero(t, stopped.StoppedAt, "StoppedAt, in the next process, once Stop has returned")
	t.awaitLine(spec.Ref, probeSignaled)
	require.NoError(t, t.first.Stop(t.ctx(), spec.Ref, opts), "Stop, repeated")
	require.NoError(t, t.second.Stop(t.ctx(), spec.Ref, opts), "Stop, repeated by the next process")
	t.start(t.second, spec)
	t.followEndsWithContext(spec.Ref)
	time.Sleep(quietTime)

	for _, now := range append([]runner.Instance{t.mustLookup(t.second, spec.Ref)}, t.listed(t.second, t.owner, spec.Name)...) {
		require.Equal(t, runner.PhaseRunning, now.Phase,
			"the instance is %s: Stop must signal only if StoppedAt is zero, and must not kill within the grace", describe(now))
		assert.Equal(t, spec.Labels, now.Labels, "Labels after Stop")
		assert.WithinDuration(t, stopped.StoppedAt, now.StoppedAt, 0, "StoppedAt is that of the first Stop")
	}
	t.remove(t.second, spec.Ref)
}

// removeKills asks the log whether the command has died, since Lookup may only have forgotten it.
func (t *backendTrial) removeKills() {
	spec := t.spec(t.owner, probeStubborn)
	t.run(spec)
	time.Sleep(quietTime)
	t.reach(spec.Ref, runner.PhaseRunning)
	if logs := t.first.Describe().Logs; logs != nil {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		stream, err := logs.Log(ctx, spec.Ref, runner.LogOptions{Follow: true})
		require.NoError(t, err, "Log with Follow")
		defer stream.Close()
		require.NoError(t, t.second.Remove(t.ctx(), spec.Ref), "Remove")
		t.returns("Remove must kill the command, but reading its followed log", func() { _, _ = io.Copy(io.Discard, stream) })
	}
	t.remove(t.second, spec.Ref)
}

func (t *backendTrial) followEndsWithContext(ref runner.Ref) {
	logs := t.first.Describe().Logs
	if logs == nil {
		return
	}
	ctx, cancel := context.WithCancel(t.ctx())
	defer cancel()
	stream, err := logs.Log(ctx, ref, runner.LogOptions{Follow: true})
	require.NoError(t, err, "Log with Follow")
	defer stream.Close()
	cancel()
	t.returns("reading a followed log, after its context ended,", func() { _, _ = io.Copy(io.Discard, stream) })
}

func (t *backendTrial) stopWhilePending() {
	if t.suite.Slow == nil {
		t.Skip("BackendSuite.Slow is nil")
	}
	spec := t.spec(t.owner, probeStubborn)
	spec.Template = spec.Merge(*t.suite.Slow)
	pending := t.start(t.first, spec)
	require.Equal(t, runner.PhasePending, pending.Phase, "BackendSuite.Slow must keep the instance pending")
	assert.Zero(t, pending.StartedAt, "StartedAt of a pending instance")
	require.NoError(t, t.second.Stop(t.ctx(), spec.Ref, runner.StopOptions{Grace: longGrace}), "Stop")
	t.left(spec.Ref, func(instance runner.Instance) {
		require.NotEqual(t, runner.PhaseRunning, instance.Phase, "an instance that was stopped while pending must never run")
	})
	lines, _ := t.log(t.first, spec.Ref, runner.LogOptions{})
	assert.NotContains(t, lines, probeStarted, "an instance that was stopped while pending must never run")
	t.remove(t.first, spec.Ref)
}

func (t *backendTrial) ownersApart() {
	mine, theirs := t.spec(t.owner, probeDie), t.spec(t.neighbours()[0], probeGraceful)
	var starts errgroup.Group
	for _, spec := range []runner.Spec{mine, theirs} {
		ctx := t.ctx()
		starts.Go(func() error {
			_, err := t.first.Start(ctx, spec)
			return err
		})
	}
	require.NoError(t, starts.Wait(), "Start, for two pools at once")
	t.reach(theirs.Ref, runner.PhaseRunning)
	t.listed(t.first, t.owner, mine.Name)
	t.listed(t.first, theirs.Owner, theirs.Name)
	t.listed(t.first, t.neighbours()[1])

	// A backend may refuse these calls or ignore them, but must not obey them.
	stolen := runner.Ref{Owner: t.owner, Name: theirs.Name}
	_, err := t.first.Lookup(t.ctx(), stolen)
	assert.Error(t, err, "Lookup of another owner's instance")
	_ = t.first.Stop(t.ctx(), stolen, runner.StopOptions{})
	_ = t.first.Remove(t.ctx(), stolen)
	t.remove(t.first, mine.Ref)
	survivor := t.mustLookup(t.first, theirs.Ref)
	assert.Equal(t, runner.PhaseRunning, survivor.Phase, "another owner's instance must be left alone")
	assert.Zero(t, survivor.StoppedAt, "another owner's instance must be left alone")
}

func (t *backendTrial) server() {
	spec := t.spec(t.owner, probeGraceful)
	spec.Template = spec.Merge(runner.Template{Port: 8443, Env: map[string]string{"PROBE_SERVER": "1"}})
	if validator := t.first.Describe().Validator; validator != nil && validator.ValidateTemplate(spec.Template) != nil {
		t.Skip("the backend refuses Template.Port")
	}
	t.run(spec)
	t.await("the address of a running server, in the next process", func() error {
		instance := t.mustLookup(t.second, spec.Ref)
		require.Equal(t, runner.PhaseRunning, instance.Phase, "the instance is %s (%s)", describe(instance), probeCodes)
		host, port, err := net.SplitHostPort(instance.Address)
		return errors.Join(err, unless(host != "" && port != "" && port != "0", "it is %q", instance.Address))
	})
	// Again is an order to signal, not a reason to fail, even with no earlier Stop.
	for range 2 {
		require.NoError(t, t.first.Stop(t.ctx(), spec.Ref, runner.StopOptions{Grace: longGrace, Again: true}), "Stop with Again")
	}
	t.left(spec.Ref, func(runner.Instance) {})
}

func (t *backendTrial) watches() {
	watcher := t.first.Describe().Watcher
	if watcher == nil {
		t.Skip("the backend has no Watcher")
	}
	watchOwner := func(owner runner.Owner) *feed[runner.BackendNews] {
		f := watch(t.trial, func(ctx context.Context, report func(runner.BackendNews)) error {
			return watcher.Watch(ctx, owner, report)
		})
		f.expect(t.trial, "Look, once the watcher is connected", 0, func(news runner.BackendNews) bool { return news.Look })
		return f
	}
	mine, theirs := watchOwner(t.owner), watchOwner(t.neighbours()[0])
	spec := t.spec(t.owner, probeDie)
	tells := func(phase runner.Phase) func(runner.BackendNews) bool {
		return func(news runner.BackendNews) bool {
			return news.Look || slices.ContainsFunc(news.Instances, func(i runner.Instance) bool {
				return i.Name == spec.Name && i.Phase == phase
			})
		}
	}

	seen := len(mine.all())
	t.start(t.first, spec)
	mine.expect(t.trial, "news of the instance's end", seen, tells(runner.PhaseEnded))
	t.reach(spec.Ref, runner.PhaseEnded)
	seen = len(mine.all())
	t.remove(t.first, spec.Ref)
	mine.expect(t.trial, "news of the instance's removal", seen, tells(runner.PhaseGone))
	for _, news := range theirs.all() {
		assert.Empty(t, news.Instances, "news for another owner")
	}
}

func (t *backendTrial) checks() {
	checker := t.first.Describe().Checker
	if checker == nil {
		t.Skip("the backend has no Checker")
	}
	spec := t.spec(t.owner, probeInspect)
	checks := checker.Check(t.ctx(), spec)
	assert.NotEmpty(t, checks, "Check")
	for _, check := range checks {
		assert.NotEmpty(t, check.Name, "the name of a check")
		assert.True(t, check.Problem == nil || check.Warning, "%q fails for a spec that runs: %v", check.Name, check.Problem)
	}
	_, err := t.second.Lookup(t.ctx(), spec.Ref)
	assert.ErrorIs(t, err, runner.ErrNotFound, "Lookup after Check")
	t.listed(t.second, t.owner)
}

func (t *backendTrial) validates() {
	validator := t.first.Describe().Validator
	if validator == nil {
		t.Skip("the backend has no Validator")
	}
	template := t.suite.Runner.Merge(probeInspect.template("name"))
	assert.NoError(t, validator.ValidateTemplate(template), "a template that runs")
	template.Command = nil
	assert.NoError(t, validator.ValidateTemplate(template), "an absent command is no mistake")

	// Few backends can run all of this, and none has to.
	template.Files = []runner.File{{Path: "/etc/absolute"}}
	template.Volumes = []runner.Volume{{Name: "relative", Path: "relative"}}
	template.Sidecars = []runner.Container{{Name: "sidecar", Privileged: true}}
	if err := validator.ValidateTemplate(template); err != nil {
		assert.ErrorAs(t, err, new(*runner.FieldError), "a mistake names its field")
	}
}
