package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/internal/rig/postgres"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

const pricedPool = briskPool + "\n    hourlyPrice: 3600\n    metadata: {team: =red}"

func (s *site) jobs(args ...string) (list api.JobList) {
	require.NoError(s.t, json.Unmarshal([]byte(s.ask(0, "jobs", append(args, "--json")...)), &list))
	return list
}

func (s *site) awaitResult(result runner.Result) history.Job {
	eventually(s.t, func(t *assert.CollectT) { assert.Len(t, s.jobs("--result", string(result)).Jobs, 1) })
	return s.jobs("--result", string(result)).Jobs[0]
}

func TestAJobIsToldOfFromItsWaitToItsCost(t *testing.T) {
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			s := newSite(t, pricedPool)
			if database == "postgres" {
				s.writeFile("database", postgres.URL(t))
				s.configure(pricedPool + "\nhistory: {postgres: {urlFile: database}, keep: 7d}")
			}
			d := s.start()
			id := s.holdJob()
			var running history.Job
			eventually(t, func(t *assert.CollectT) {
				jobs := s.jobs().Jobs
				require.Len(t, jobs, 1)
				running = jobs[0]
				assert.NotEmpty(t, running.URL)
			})
			assert.Contains(t, s.ask(0, "why", running.URL+"/job/"+strconv.FormatInt(id, 10)+"?pr=1"), "is running.\n  Runner    "+running.Runner)
			assert.Contains(t, s.ask(0, "why", running.Runner), "of pool linux on process, is busy")

			s.github.Finish(id)
			job := s.awaitResult(runner.ResultSucceeded)
			awaitEmpty(t, d, "linux")
			assert.Regexp(t, `(?s)succeeded, \w+ ago.*for that to start.*Ran .*memory peak.*at 3600 an hour`, s.ask(0, "why", job.ID))
			assert.Contains(t, s.ask(0, "why", job.Runner), "has ended")
			assert.Regexp(t, `linux .* succeeded`, s.ask(0, "jobs", "--pool", "linux", "--project", job.Project, "--since", "1h"))
			assert.Empty(t, s.jobs("--pool", "other").Jobs)
			assert.Empty(t, s.jobs("--until", "2020-01-01").Jobs)

			var usage api.UsageReport
			require.NoError(t, json.Unmarshal([]byte(s.ask(0, "usage", "--by", "pool", "--json")), &usage))
			require.Len(t, usage.Rows, 1)
			assert.Equal(t, 1, usage.Rows[0].Jobs)
			assert.Greater(t, usage.Rows[0].RunnerSeconds, usage.Rows[0].JobSeconds)
			assert.InDelta(t, usage.Rows[0].RunnerSeconds, usage.Rows[0].Cost, 0.001)
			assert.Contains(t, s.ask(0, "usage", "--by", "metadata.team", "--csv"), "\n'=red,1,0,")
			assert.Regexp(t, `BACKEND +JOBS.*\nprocess +1 `, s.ask(0, "usage", "--by", "backend"))

			files, _ := filepath.Glob(filepath.Join(s.dir, "state", "history.db*"))
			assert.Equal(t, database == "sqlite", len(files) > 0)
			for _, file := range files {
				info, err := os.Stat(file)
				require.NoError(t, err)
				assert.Equal(t, os.FileMode(0o600), info.Mode(), file)
			}
		})
	}
}

func TestJobsRunThoughTheHistoryFails(t *testing.T) {
	for name, c := range map[string]struct{ keys, database, want string }{
		"a corrupt file":     {"", "", "move it away"},
		"a mistaken address": {"\nhistory: {postgres: {urlFile: database}}", "postgres://me:hunter2@%/x", "not like postgres://"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, briskPool+c.keys)
			s.writeFile("database", c.database)
			require.NoError(t, os.Mkdir(filepath.Join(s.dir, "state"), 0o700))
			s.writeFile("state/history.db", strings.Repeat("not a database ", 500))
			d := s.start()
			defer awaitEmpty(t, d, "linux")
			defer s.github.Finish(s.holdJob())
			var job runner.Job
			eventually(t, func(t *assert.CollectT) {
				runners := d.manager.Status().Pool("linux").Runners
				require.NotEmpty(t, runners)
				job = runners[0].Job
				assert.NotEmpty(t, job.ID)
			})
			out := s.ask(0, "why", job.ID)
			assert.Regexp(t, `(?s)is running.*The history cannot be written.*`+c.want, out)
			assert.NotContains(t, out, "hunter2")
			assert.Contains(t, s.ask(1, "jobs"), c.want)
		})
	}
}

func TestAMistakenQueryNamesItsFlag(t *testing.T) {
	s := newSite(t, linuxPool)
	s.start()
	for flag, value := range map[string]string{"since": "yesterday", "result": "red", "limit": "10001"} {
		assert.Contains(t, s.ask(1, "jobs", "--"+flag, value), fmt.Sprintf("%s is %q: give", flag, value))
	}
	assert.Contains(t, s.ask(1, "usage", "--by", "team"), "metadata.KEY")
	assert.Contains(t, s.ask(1, "why", "https://github.example/acme/web/actions/runs/404"), "Nor does it know such a job")
}

func TestWhyFindsACommandThatWaits(t *testing.T) {
	s := newSite(t, "\n  - {name: tools, max: 1, provider: {direct: {}}, backend: $HERE}"+withToken)
	d := s.start()
	ctx, cancel := context.WithCancel(t.Context())
	for range 3 {
		_, ended := begin(ctx, s.to("exec", "tools", "--", "sleep", "600")...)
		defer func() { <-ended }()
	}
	defer cancel()
	var queue []runner.QueuedJob
	eventually(t, func(t *assert.CollectT) {
		pool := d.manager.Status().Pool("tools")
		require.Equal(t, 1, pool.Count(runner.StateBusy))
		queue = pool.Queue
		assert.Len(t, queue, 2)
		assert.Equal(t, 2, pool.Waiting)
	})
	assert.Regexp(t, `(?s)waits in pool tools.*Ahead +1 job.*Pool .*max`, s.ask(0, "why", queue[1].ID))
}

func TestWhySaysWhatAJobWaitsFor(t *testing.T) {
	now := time.Now()
	queued := func(id, obstacle string) runner.QueuedJob {
		return runner.QueuedJob{Job: runner.Job{ID: id, QueuedAt: now.Add(-time.Minute)}, Obstacle: obstacle}
	}
	status := runner.Status{Time: now, Pools: []runner.PoolStatus{
		{Name: "mac", Queue: []runner.QueuedJob{queued("a", "the pool lacks the label linux")}},
		{
			Name: "linux", Hint: "Raise max.", Runners: []runner.RunnerStatus{{Name: "r1", State: runner.StateStarting, Reason: "pulling the image"}},
			Queue: []runner.QueuedJob{queued("gpu", "the pool lacks the label gpu"), queued("a", ""), queued("b", "")},
		},
	}}
	for id, want := range map[string]string{
		"gpu": `cannot run in pool linux: the pool lacks the label gpu`,
		"a":   `^Job a waits in pool linux.\n  Waited    1m\n  Runner    r1, starting for 0s: pulling the image`,
		"b":   `Ahead     1 job\n  Pool .*\n  Do        Raise max`,
	} {
		var found finding
		var out bytes.Buffer
		found.addCurrent(status, clue{"id", id})
		printFinding(&out, status, &found)
		assert.Regexp(t, want, out.String())
	}
}

func TestAPastedPageGivesItsJobAndItsRun(t *testing.T) {
	for page, want := range map[string][]clue{
		"https://github.example/acme/runs/actions/runs/7/job/9#step:2:1":  {{"id", "9"}, {"run", "7"}},
		"github.example/acme/web/actions/runs/7/attempts/2":               {{"run", "7"}},
		"https://terraform.example/app/acme/workspaces/web/runs/run-abc":  {{"run", "run-abc"}},
		"https://acme.scalr.example/v2/e/env/workspaces/ws/runs/run-abc/": {{"run", "run-abc"}},
	} {
		assert.Equal(t, want, cluesIn(page))
	}
}

func TestAJobsNameStaysTextInASpreadsheet(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, printCSV(&out, [][]string{{"=1+1", " \t@A1", "-x", "a\r\n=b", "1.5"}}))
	assert.Equal(t, "'=1+1,'@A1,'-x,a =b,1.5\n", out.String())
}

func TestJobsRunThoughTheHistorysTablesAreDamaged(t *testing.T) {
	s := newSite(t, briskPool)
	path := filepath.Join(s.dir, "state", "history.db")
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	h, err := history.New(db, history.Config{Name: "acme"})
	require.NoError(t, err)
	_, err = h.Gaps(t.Context(), time.Time{}, time.Time{})
	require.NoError(t, errors.Join(err, db.Close()))
	content := []byte(readText(t, path))
	const intact = 2 * 4096 // The pages of the schema and its version.
	copy(content[intact:], bytes.Repeat([]byte{0xff}, len(content)))
	require.NoError(t, os.WriteFile(path, content, 0o600))

	d := s.start()
	s.github.Finish(s.holdJob())
	awaitEmpty(t, d, "linux")
	assert.Regexp(t, `The history cannot be written.*\n.*malformed.*move it away`, s.ask(0, "status"))
	assert.Contains(t, s.ask(1, "jobs"), "move it away")
	s.assertClean()
}
