package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/advice"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

func (s *site) runJobs(n int) {
	before := s.github.Record().Done
	for range n {
		s.github.Queue(githubtest.Job{Labels: []string{"linux"}, Duration: 100 * time.Millisecond})
	}
	awaitGitHub(s.t, s.github, func(r githubtest.Record) bool { return r.Done == before+n })
}

func TestRollbackSurvivesARestart(t *testing.T) {
	good := linuxPool + "\n    rollback: true"
	s := newSite(t, good+withToken)
	first, _ := s.spawnDaemon()
	s.runJobs(1)
	eventually(t, func(t *assert.CollectT) {
		files, _ := filepath.Glob(filepath.Join(s.dir, "state", "*.json"))
		require.Len(t, files, 1)
		stored, _ := os.ReadFile(files[0])
		assert.Contains(t, string(stored), `"good"`)
	})
	s.killDaemon(first)

	s.configure(strings.Replace(good, "$SELF", "/no/such/runner", 1) + withToken)
	d := s.start()
	s.runJobs(1)
	s.ask(0, "pause", "linux")
	s.ask(0, "resume", "linux")
	s.runJobs(1)
	assert.False(t, d.manager.Status().Pool("linux").Proven)
	assert.Contains(t, s.ask(0, "why", "linux"), "last good settings")
}

func TestAPoolFallsBackAndSaysWhere(t *testing.T) {
	s := newSite(t, strings.Replace(linuxPool, "backend: $HERE", `backends:
      - {name: broken, process: {dir: broken, minFreeBytes: 0}, runner: {command: [/no/such/runner]}}
      - {name: host, process: {dir: runners, minFreeBytes: 0}}`, 1)+withToken)
	d := s.start()
	id := s.holdJob()
	var name string
	eventually(t, func(t *assert.CollectT) {
		for _, r := range d.manager.Status().Pool("linux").Runners {
			if r.Job.ID != "" {
				name = r.Name
			}
		}
		assert.NotEmpty(t, name)
	})
	assert.Regexp(t, `(?s)on host.*Placed.*broken`, s.ask(0, "why", name))
	s.github.Finish(id)
}

func TestHistoryPrimesAForecastAndIsReplayedForAdvice(t *testing.T) {
	s := newSite(t, linuxPool+withToken)
	first, _ := s.spawnDaemon()
	assert.Contains(t, s.ask(1, "advise", "linux"), "has no finished job")
	assert.Contains(t, s.ask(1, "advise", "typo"), "linux")
	s.runJobs(6)
	eventually(t, func(t *assert.CollectT) {
		out, status := begin(s.t.Context(), s.to("advise", "linux")...)
		<-status
		assert.Regexp(t, `(?s)^6 jobs since.*no spares +0%.*spare: \d.*forecast: \{warm: 0.9\}.*max: 6`, out.String())
	})
	s.killDaemon(first)

	s.configure(linuxPool + "\n    forecast: {warm: 0.9}" + withToken)
	d := s.start()
	eventually(t, func(t *assert.CollectT) {
		assert.Regexp(t, `about [1-9]\d* jobs an hour`, d.manager.Status().Pool("linux").DesiredReason)
	})
}

func TestAdviceFindsTheFewestFixedSpares(t *testing.T) {
	recent := advice.Traffic{Max: 20, StartSeconds: 60, MemoryPeak: 1 << 30}
	for i := range 150 { // Three at once, every ten minutes.
		recent.QueuedAt = append(recent.QueuedAt, time.Date(2026, 3, 2, 0, 10*(i/3), 0, 0, time.UTC))
		recent.Seconds = append(recent.Seconds, 120)
	}
	options, err := advice.Compare(t.Context(), recent, 0.9, 1)
	require.NoError(t, err)
	assert.Equal(t, "spare: 3", options[1].Settings)
	assert.Greater(t, options[3].MeanWait, options[0].MeanWait)
	var out strings.Builder
	require.NoError(t, printAdvice(&out, recent, options))
	assert.Contains(t, out.String(), "memory: 1280Mi")
}
