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
	conflict   = "2030-01-01 00:00:01Z: Runner connect error: Error: Conflict. Retrying until reconnected."
	diagnostic = "[RUNNER 2030-01-01 00:00:11Z INFO JobDispatcher] "
	workerExit = diagnostic + "Worker finished for job 8ef4ba21-d007-42bb-801b-31b1f2fe8ff8. Code: "
	jobFailed  = "2030-01-01 00:00:12Z: Job build completed with result: Failed"
	killed     = "Exiting with unknown error code: 137"
	leftWell   = "Runner listener exit with 0 return code, stop the service, no retry needed."
	restarting = "Runner listener exit with retryable error, re-launch runner in 5 seconds."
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

		"OutdatedBefore2333":    {ended(0), []string{listening, "An error occured: Any words."}, runner.EndingFailed, runner.CauseRunnerOutdated}, //nolint:misspell // The runner's own.
		"CorruptConfig":         {ended(0), []string{"The input is not a valid Base-64 string as it contains"}, runner.EndingFailed, runner.CauseCredentialRejected},
		"Unlistable":            {ended(0), []string{"An error occurred: Permission to read the directory contents is required for '/a/b'"}, runner.EndingFailed, runner.CauseInvalidSpec},
		"ConflictIsNoOutage":    {stranger(), []string{conflict}, runner.EndingFailed, runner.CauseCredentialRejected},
		"RestartingForEver":     {stranger(), []string{"An error occurred: ServerUrlV2 is not set", restarting}, runner.EndingFailed, runner.CauseExited},
		"RemovedAndRefused":     {ended(0), []string{listening, noRoute, restarting, spent}, runner.EndingRetired, ""},
		"ListenerKilledIdle":    {ended(0), []string{listening, killed}, runner.EndingFailed, runner.CauseExited},
		"ListenerKilledInAJob":  {ended(0), []string{listening, running, killed}, runner.EndingFailed, runner.CauseExited},
		"WorkerKilled":          {ended(0), slices.Concat([]string{running, workerExit + "137", jobFailed}, noise, []string{leftWell}), runner.EndingFailed, runner.CauseExited},
		"WorkerEndedAFailedJob": {ended(0), []string{running, workerExit + "102", jobFailed, leftWell}, runner.EndingWorked, ""},
		"ForgedDeaths":          {ended(0), []string{running, killed, workerExit + "137", workerExit + "102", jobFailed, leftWell}, runner.EndingWorked, ""},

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

func TestJudgeGivesTheExitCodeThatRunShHides(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		r := ended(0)
		r.WasBusy = true
		for part, line := range map[string]string{"listener": killed, "worker": workerExit + "137"} {
			diagnosis := judge(w.T, w.scaleSet(), r, running, line).Diagnosis
			require.NotNil(w, diagnosis)
			assert.Equal(w, new(137), diagnosis.ExitCode)
			assert.Contains(w, diagnosis.Message, part)
		}
	})
}

func TestEachLineOfOutputShowsPresenceTroubleOrNoise(t *testing.T) {
	type shown struct {
		presence runner.Presence
		job      string
		trouble  runner.Cause
		noise    bool
	}
	inWorld(t, githubtest.Config{}, func(w world) {
		for line, want := range map[string]shown{
			"":                      {},
			"√ Connected to GitHub": {},
			listening + "\r":        {presence: runner.PresenceIdle},
			running:                 {presence: runner.PresenceBusy, job: "build"},
			running + " " + noTLS:   {presence: runner.PresenceBusy, job: "build " + noTLS},
			jobFailed:               {presence: runner.PresenceBusy},
			noRoute:                 {trouble: runner.CauseUnreachable},
			noTLS:                   {trouble: runner.CauseTLSTrust},
			conflict:                {trouble: runner.CauseCredentialRejected},
			skewed:                  {trouble: runner.CauseClockSkew},
			restarting:              {trouble: runner.CauseExited},
			spent:                   {},
			diagnostic + "Renewed":  {noise: true},
			workerExit + "100":      {noise: true},
			workerExit + "137":      {},

			diagnostic + "WRITE LINE: " + listening:         {presence: runner.PresenceIdle, noise: true},
			"[WORKER 2030-01-01 00:00:11Z INFO X] " + noTLS: {presence: runner.PresenceBusy, noise: true},
		} {
			sign := w.scaleSet().Describe().Output.ParseOutput(line)
			got := shown{presence: sign.Presence, job: sign.Job.Name, noise: sign.Noise}
			if sign.Trouble != nil {
				got.trouble = sign.Trouble.Cause
			}
			assert.Equal(w, want, got, line)
		}
	})
}
