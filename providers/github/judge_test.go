package github_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	listening  = "2030-01-01 00:00:09Z: Listening for Jobs"
	running    = "2030-01-01 00:00:10Z: Running job: build"
	deprecated = "An error occurred: Runner version v2.296.2 is deprecated and cannot receive messages."
	spent      = "Failed to create a session. The runner registration has been deleted from the server, please re-configure."
	skewed     = "The local machine's clock may be out of sync with the server time by more than five minutes."
	deleted    = "The runner no longer exists on the server. Cleaning up local configuration."
	noTLS      = "2030-01-01 00:00:01Z: Runner connect error: The SSL connection could not be established, see inner exception.. Retrying until reconnected."
	noRoute    = "2030-01-01 00:00:01Z: Runner connect error: Connection refused. Retrying until reconnected."
)

type fixedLog []string

func (l fixedLog) Log(context.Context, runner.Ref, runner.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(strings.Join(l, "\r\n"))), nil
}

func ended(code int) runner.Runner {
	r := stranger()
	r.Ended, r.Instance.Exit = true, &runner.Exit{Code: code}
	return r
}

func judge(t *testing.T, p runner.Provider, r runner.Runner, log ...string) runner.Verdict {
	t.Helper()
	r.Logs = fixedLog(log)
	verdict, err := p.Describe().Judge.Judge(t.Context(), r, log[max(0, len(log)-50):])
	require.NoError(t, err)
	return verdict
}

func TestJudgeReadsWhatRunShHides(t *testing.T) {
	noise := slices.Repeat([]string{"[RUNNER 2030-01-01 00:00:11Z INFO JobDispatcher] Renewed"}, 100)
	for name, test := range map[string]struct {
		runner runner.Runner
		log    []string
		ending runner.Ending
		cause  runner.Cause
	}{
		"Outdated":             {ended(0), []string{listening, deprecated}, runner.EndingFailed, runner.CauseRunnerOutdated},
		"OutdatedByCode":       {ended(7), nil, runner.EndingFailed, runner.CauseRunnerOutdated},
		"OutdatedAndLooping":   {stranger(), []string{listening, deprecated, listening}, runner.EndingFailed, runner.CauseRunnerOutdated},
		"OutdatedAboveTheTail": {ended(0), append([]string{deprecated}, noise...), runner.EndingFailed, runner.CauseRunnerOutdated},
		"SpentConfig":          {ended(0), []string{"√ Connected to GitHub", spent}, runner.EndingFailed, runner.CauseCredentialRejected},
		"UsedTwice":            {ended(0), []string{"A session for this runner already exists."}, runner.EndingFailed, runner.CauseCredentialRejected},
		"NoConfig":             {ended(0), []string{"An error occurred: Not configured. Run config.(sh/cmd) to configure the runner."}, runner.EndingFailed, runner.CauseCredentialRejected},
		"ClockBeforeDeletion":  {ended(0), []string{skewed, spent}, runner.EndingFailed, runner.CauseClockSkew},
		"UntrustedCA":          {stranger(), []string{noTLS}, runner.EndingFailed, runner.CauseTLSTrust},
		"Unreachable":          {stranger(), []string{noRoute}, runner.EndingFailed, runner.CauseUnreachable},
		"Root":                 {ended(1), []string{"Must not run interactively with sudo"}, runner.EndingFailed, runner.CauseInvalidSpec},
		"NeverListened":        {ended(0), []string{"√ Connected to GitHub"}, runner.EndingFailed, runner.CauseNeverRegistered},
		"UnexplainedCrash":     {ended(134), []string{listening}, runner.EndingUnknown, ""},
		"RemovedWhileIdle":     {ended(0), []string{listening, deleted}, runner.EndingRetired, ""},
		"GotOverItsTrouble":    {ended(0), []string{skewed, noTLS, listening}, runner.EndingRetired, ""},
		"Worked":               {ended(0), []string{listening, running}, runner.EndingWorked, ""},
		"CrashedInAJob":        {ended(137), []string{listening, running}, runner.EndingUnknown, ""},

		"ForgedByOutput":      {ended(0), slices.Concat([]string{listening, running}, noise, []string{deprecated, noTLS}), runner.EndingWorked, ""},
		"ForgedByName":        {ended(0), []string{listening, running + " " + noTLS}, runner.EndingWorked, ""},
		"ForgedInDiagnostics": {ended(0), []string{"[RUNNER 2030-01-01 00:00:10Z INFO Terminal] WRITE LINE: " + running, deprecated}, runner.EndingWorked, ""},
		"ForgedOnStderrFirst": {ended(0), []string{deprecated, listening, running}, runner.EndingWorked, ""},
		"ForgedExitCode":      {ended(7), []string{listening, running}, runner.EndingUnknown, ""},
		"ForgedInALongLine":   {ended(0), []string{listening, strings.Repeat("x", 4096) + deprecated}, runner.EndingRetired, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, githubtest.Config{}, func(w world) {
				verdict := judge(w.T, w.scaleSet(), test.runner, test.log...)
				assert.Equal(w, test.ending, verdict.Ending)
				var cause runner.Cause
				if verdict.Diagnosis != nil {
					cause = verdict.Diagnosis.Cause
				}
				assert.Equal(w, test.cause, cause)
				assert.Zero(w, w.allCalls())
			})
		})
	}
}

func TestJudgeDistrustsOutputThatAJobMayHaveWritten(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		busy, adopted := ended(0), ended(0)
		busy.WasBusy, adopted.Adopted = true, true
		assert.Equal(w, runner.Verdict{Ending: runner.EndingWorked}, judge(w.T, p, busy, deprecated))

		verdict, err := p.Describe().Judge.Judge(w.Context(), adopted, []string{deprecated})
		require.NoError(w, err)
		assert.Zero(w, verdict, "only a tail is known")
		assert.Zero(w, judge(w.T, p, ended(0), strings.Repeat("x", 8<<20), deprecated), "a flood can push the job's start out of the log")
	})
}

func TestJudgeNamesTheVersionAndTheImageToUpdate(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		r := ended(7)
		r.Instance.Facts.Image = "runner:2.296.2"
		diagnosis := judge(w.T, w.scaleSet(), r, deprecated).Diagnosis
		assert.Contains(w, diagnosis.Message, "v2.296.2")
		assert.Contains(w, diagnosis.Hint, "runner:2.296.2")
	})
}

func TestJudgeBlamesTheClockNotADeletedRegistration(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		w.server.SetClockSkew(20 * time.Minute)
		w.demand(p, owner)
		diagnosis := judge(w.T, p, ended(0), spent).Diagnosis
		assert.Equal(w, runner.CauseClockSkew, diagnosis.Cause)
		assert.Contains(w, diagnosis.Message, "20m0s behind")
	})
}

func TestJudgeDoesNotBlameARunnerForBeingRetiredAsItStarted(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.register(p)
		w.retire(p, r)
		r.Ended, r.Instance.Exit = true, &runner.Exit{}
		assert.Zero(w, judge(w.T, p, r, spent))
	})
}

func TestSilentExitFailsOnlyIfTheRegistrationWasNeverUsed(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.register(p)
		r.Ended, r.Instance.Exit = true, &runner.Exit{}
		assert.Equal(w, runner.EndingFailed, judge(w.T, p, r).Ending)
		require.NoError(w, w.server.RemoveRunner(r.Name))
		assert.Equal(w, runner.EndingUnknown, judge(w.T, p, r).Ending)
	})
}
