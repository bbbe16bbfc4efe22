package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestAPoolDroppedWhileTheDaemonWasDownIsDrained(t *testing.T) {
	s := newSite(t, linuxPool+infraPool+warm+scalrPool+warm)
	first, _ := s.spawnDaemon()
	job := s.holdJob()
	s.awaitIdle("infra")
	s.awaitIdle("scalr")
	stopDaemon(t, first)
	stored, err := os.ReadFile(s.stateFile())
	require.NoError(t, err)
	assert.NotContains(t, string(stored), githubtest.DefaultToken)

	s.configure(" []")
	s.start()
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 1 && s.Pool("linux").Mode == runner.ModeDraining })
	assert.Contains(t, s.ask(1, "resume", "linux"), "has left the config")
	s.github.Finish(job)
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 0 })
	assert.Equal(t, "success", s.github.Job(job).Conclusion)
	s.assertClean()
	eventually(t, func(t *assert.CollectT) {
		stored, _ := os.ReadFile(s.stateFile())
		assert.JSONEq(t, `{"version": 1}`, string(stored))
	})
}

func TestAMovedPoolServesItsNewPlaceAndCleansItsOldOne(t *testing.T) {
	t.Parallel()
	for name, moved := range map[string]string{
		"provider": strings.Replace(linuxPool, `/acme"`, `/acme/app", scaleSet: provider`, 1),
		"backend":  strings.Replace(linuxPool, "$HERE", "{process: {dir: elsewhere, minFreeBytes: 0}}", 1),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, linuxPool+"\n    spare: 1")
			first, _ := s.spawnDaemon()
			job := s.holdJob()
			s.awaitStatus(func(s api.Status) bool {
				return s.Pool("linux").Count(runner.StateBusy) == 1 && s.Pool("linux").Count(runner.StateIdle) == 1
			})
			stopDaemon(t, first)

			s.configure(moved)
			s.start()
			status := s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 1 })
			assert.Len(t, status.Leftovers[0].Runners, 1, "the idle one went with the old settings")
			s.github.Queue(githubtest.Job{Labels: []string{map[string]string{"provider": "provider", "backend": "linux"}[name]}, Repository: "acme/app"})
			awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 1 && r.Running == 1 })

			s.github.Finish(job)
			s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 0 })
			s.ask(0, "drain", "linux")
			assert.Equal(t, "success", s.github.Job(job).Conclusion)
			s.assertClean()
		})
	}
}

func TestABackendThatAReloadTookOutIsStillCleanedAfterARestart(t *testing.T) {
	const old, kept = "\n      - {name: old, process: {dir: runners, minFreeBytes: 0}}", "\n      - {name: kept, process: {dir: kept, minFreeBytes: 0}}"
	on := func(backends string) string {
		return strings.Replace(briskPool, "backend: $HERE", "backends:"+backends, 1) + withToken
	}
	s := newSite(t, on(old+kept))
	first, _ := s.spawnDaemon()
	job := s.holdJob()
	s.configure(on(kept))
	s.ask(0, "reload")
	s.killDaemon(first)

	d := s.start()
	s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 1 })
	s.github.Finish(job)
	s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 0 })
	awaitEmpty(t, d, "linux")
	assert.Equal(t, "success", s.github.Job(job).Conclusion)
	s.assertClean()
}

func TestWhatCannotBeDrainedIsNamedWithTheCommandThatClearsIt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*site) error{
		"the credential is gone": func(s *site) error { return os.Remove(filepath.Join(s.dir, "github-token")) },
		"the state is lost":      func(s *site) error { return os.Remove(s.stateFile()) },
		"the state is corrupt":   func(s *site) error { return os.Truncate(s.stateFile(), 40) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, linuxPool+warm+infraPool)
			first, _ := s.spawnDaemon()
			left := s.awaitIdle("linux")
			stopDaemon(t, first)
			require.NoError(t, lose(s))

			s.configure(infraPool)
			assert.Contains(t, expect(t, 0, "doctor", "--no-trial", "--config", s.path), "runnerd clear linux")
			s.start()
			s.awaitStatus(func(s api.Status) bool { return len(s.Leftovers) == 1 })
			assert.Contains(t, s.ask(0, "status"), "runnerd clear linux")
			assert.DirExists(t, filepath.Join(s.dir, "runners", left))

			assert.Contains(t, s.ask(1, "clear", "infra"), "is in the config")
			assert.Contains(t, s.ask(0, "clear", "linux"), "Removed 1 runner")
			assert.NoDirExists(t, filepath.Join(s.dir, "runners", left))
			assert.NotContains(t, s.ask(0, "status"), "linux")
		})
	}
}

func TestPausesComeFromTheFileOrOutliveARestart(t *testing.T) {
	s := newSite(t, linuxPool+infraPool+warm+"\n    paused: true")
	first, _ := s.spawnDaemon()
	s.awaitStatus(func(s api.Status) bool { return s.Pool("infra").Mode == runner.ModePaused })
	assert.Contains(t, s.ask(1, "resume", "infra"), "as the config says")
	s.ask(0, "pause", "linux")
	stopDaemon(t, first)

	s.start()
	assert.Zero(t, s.terraform.Record().Tokens)
	s.configure(linuxPool + infraPool + warm)
	s.ask(0, "reload")
	s.awaitIdle("infra")
	s.awaitStatus(func(s api.Status) bool { return s.Pool("linux").Mode == runner.ModePaused })
	assert.Contains(t, s.ask(0, "resume", "linux"), "linux is active")
	s.ask(0, "drain", "infra")
}

func TestAStateDirectoryThatCannotBeWrittenCostsAWarning(t *testing.T) {
	s := newSite(t, linuxPool)
	s.writeFile("state", "a file is in the way")
	_, log := s.spawnDaemon()
	log.await(t, "running without a state directory")
	s.awaitStatus(func(s api.Status) bool { return s.Mode == runner.ModeActive })
	s.ask(0, "pause", "linux")
}
