package history

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
)

func TestAJobIsRecordedWithItsRunnerAndItsCost(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.start()
		s.provider.Queue("linux", fake.Job{ID: "build", Duration: 93 * time.Second, Fail: true, Output: "no such file"})
		time.Sleep(connectDelay + 13*time.Second)
		running := jobsOf(t, s.history, JobQuery{})
		require.Len(t, running, 1)
		assert.Empty(t, running[0].Result)
		assert.InDelta(t, 13, usageOf(t, s.history, UsageQuery{})[0].JobSeconds, 0.5, "a running job counts")

		time.Sleep(5 * time.Minute)
		s.assertTrue("build")
		job := jobsOf(t, s.history, JobQuery{})[0]
		assert.Equal(t, Allocation{Pool: "linux", Backend: "fake", Metadata: map[string]string{"team": "red"}, CPU: 2, Memory: 4 << 30, HourlyPrice: 3.6}, job.Allocation)
		assert.Equal(t, connectDelay, job.RunnerOnlineAt.Sub(job.RunnerCreatedAt))
		assert.Contains(t, job.Diagnosis.LogTail, "no such file")
		r, err := s.history.Runner(t.Context(), job.Runner)
		require.NoError(t, err)
		assert.Equal(t, job.EndedAt, r.EndedAt)
		assert.Equal(t, []Usage{{
			Key: "red", Jobs: 1, Failed: 1, JobSeconds: 93, RunnerSeconds: 100, IdleSeconds: 7, WaitSeconds: 7, CPUSeconds: 200, MemoryGiBSeconds: 400, Cost: 0.1,
		}}, usageOf(t, s.history, UsageQuery{By: ByMetadata("team")}))
	})
}

func TestAJobWhoseOutcomeDiedWithAManagerIsRecordedAsUnknown(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.start()
		worked := runner.Runner{Ref: runner.Ref{Owner: runner.Owner{Pool: "linux"}, Name: "r"}, Adopted: true, Ended: true, WasBusy: true}
		for range 2 { // The next Manager may find the runner too.
			require.NoError(t, s.history.Finish(t.Context(), runner.Record{Runner: worked}))
		}
		jobs := jobsOf(t, s.history, JobQuery{Runner: "r"})
		require.Len(t, jobs, 1)
		assert.Equal(t, runner.ResultUnknown, jobs[0].Result)
		assert.True(t, jobs[0].Incomplete)
	})
}

func TestEachJobIsRecordedOnceWithItsTrueLengthAcrossKills(t *testing.T) {
	for name, service := range map[string]fake.Config{
		"deregister first": {}, "stop first": {Style: fake.StopFirst}, "bound": {BoundOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			onDatabases(t, func(t *testing.T, db *source) {
				s, random := newScene(t, db, service), rand.New(rand.NewPCG(1, 2))
				seconds := func(most int) time.Duration { return time.Duration(1+random.IntN(most)) * time.Second }
				var ids []string
				for range 30 {
					ids = append(ids, s.provider.Queue("linux", fake.Job{Duration: seconds(40), Fail: random.IntN(4) == 0})...)
				}
				for slices.ContainsFunc(ids, func(id string) bool { return s.provider.Job(id).Result == "" }) {
					s.start()
					time.Sleep(seconds(30))
					s.kill()
					require.NoError(t, s.history.store.db.Close())
					time.Sleep(seconds(20) * time.Duration(random.IntN(2)))
				}
				s.start()
				time.Sleep(10 * time.Minute)
				s.assertTrue(ids...)
				var length time.Duration
				for _, id := range ids {
					length += s.provider.Job(id).Duration
				}
				usage := usageOf(t, s.history, UsageQuery{})[0]
				assert.Equal(t, len(ids), usage.Jobs)
				assert.InDelta(t, length.Seconds(), usage.JobSeconds, 0.1)
			})
		})
	}
}

func TestAReusableRunnersJobThatEndsUnwatchedIsMarked(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{Style: fake.StopFirst})
		s.pool.Reusable, s.pool.Max = true, 1
		s.start()
		ids := s.provider.Queue("linux", slices.Repeat([]fake.Job{{Duration: 10 * time.Second}}, 2*jobsLoaded)...)
		time.Sleep(4 * time.Minute)
		s.assertTrue(ids...)

		s.provider.Queue("linux", fake.Job{ID: "unwatched", Duration: time.Minute})
		time.Sleep(time.Second)
		s.kill()
		time.Sleep(time.Hour)
		s.start()
		time.Sleep(20 * time.Minute)
		jobs := jobsOf(t, s.history, JobQuery{ID: "unwatched"})
		require.Len(t, jobs, 1)
		assert.True(t, jobs[0].Incomplete)
		assert.Zero(t, jobs[0].EndedAt)
		usage := usageOf(t, s.history, UsageQuery{})[0]
		assert.Equal(t, []float64{17, 160, 1}, []float64{float64(usage.Jobs), usage.JobSeconds, float64(usage.Incomplete)})
	})
}

func TestARunnerThatVanishesUnwatchedIsClosedWithNoGuess(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.start()
		s.provider.Queue("linux", fake.Job{Hold: true})
		time.Sleep(time.Minute)
		s.kill()

		s = newScene(t, db, fake.Config{})
		s.start()
		time.Sleep(2 * time.Minute)
		job := jobsOf(t, s.history, JobQuery{})[0]
		assert.Equal(t, runner.ResultUnknown, job.Result)
		assert.Zero(t, job.EndedAt)
		assert.Equal(t, []Usage{{Key: "linux", Jobs: 1, Incomplete: 2}}, usageOf(t, s.history, UsageQuery{}))
	})
}

func TestAServicesWrongClockDoesNotChangeAJobsLength(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		onDatabases(t, func(t *testing.T, db *source) {
			s := newScene(t, db, fake.Config{})
			s.provider.SetLies(fake.Lies{Skew: skew})
			s.start()
			ids := s.provider.Queue("linux", fake.Job{Duration: time.Minute})
			time.Sleep(5 * time.Minute)
			s.assertTrue(ids...)
		})
	}
}

func TestAWrongClockIsFoundOutOnceTheRunnersOwnTimesAreKnown(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h, now := db.open(t, Config{Name: "acme"}), stamp(time.Now())
		job := runner.Job{ID: "j", QueuedAt: now.Add(-time.Hour), StartedAt: now.Add(-time.Hour)}
		write(t, h, &report{runner: Runner{Name: "r"}, time: now, jobs: []sighting{{kind: jobEnded, time: now, job: job, result: runner.ResultSucceeded}}})
		write(t, h, &report{runner: Runner{Name: "r", CreatedAt: now.Add(-time.Minute), EndedAt: now, Ended: true}, time: now})
		jobs := jobsOf(t, h, JobQuery{})
		require.Len(t, jobs, 1)
		assert.Zero(t, jobs[0].StartedAt)
		assert.True(t, jobs[0].Incomplete)
	})
}

func TestAnOutcomeThatComesLateEndsNoJobAfterItsRunner(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h, start := db.open(t, Config{Name: "acme"}), stamp(time.Now())
		news := served("r", Allocation{Reusable: true}, runner.Job{ID: "j", StartedAt: start}, time.Minute, runner.ResultSucceeded)
		news.runner.EndedAt = start.Add(time.Second)
		write(t, h, news)
		assert.Equal(t, start.Add(time.Second), jobsOf(t, h, JobQuery{})[0].EndedAt)
	})
}

func TestTenMinutesWithoutTheDatabaseDelayNoJobAndLoseNone(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.start()
		s.fail(true)
		ids := s.provider.Queue("linux", slices.Repeat([]fake.Job{{Duration: 3 * time.Second}}, 20)...)
		time.Sleep(5*(connectDelay+3*time.Second) + time.Second)
		assert.Empty(t, s.manager.Status().Pool("linux").Runners, "five rounds have run, and left nothing")
		assert.ErrorContains(t, s.history.Err(), "the database is down")

		time.Sleep(10 * time.Minute)
		s.fail(false)
		time.Sleep(2 * longestRetry)
		assert.NoError(t, s.history.Err())
		s.assertTrue(ids...)
		gaps, err := s.history.Gaps(t.Context(), time.Time{}, time.Time{})
		require.NoError(t, err)
		assert.Empty(t, gaps)
	})
}

func TestAnEndedRunnerAwaitsASlowDatabaseAndHoldsUpNoJob(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.pool.Max = 1
		s.start()
		time.Sleep(time.Minute)
		s.slow(8 * time.Second)
		ids := s.provider.Queue("linux", fake.Job{Duration: time.Second}, fake.Job{Hold: true})
		time.Sleep(connectDelay + 5*time.Second)
		s.kill()
		s.slow(0)
		s.start()
		time.Sleep(time.Minute)

		first, second := s.provider.Job(ids[0]), s.provider.Job(ids[1])
		assert.WithinDuration(t, first.EndedAt.Add(connectDelay), second.StartedAt, time.Second)
		assert.Len(t, jobsOf(t, s.history, JobQuery{Runner: first.Runner}), 1)
	})
}

func TestALiveRunnerThatIsRemovedAheadOfASlowDatabaseIsNamed(t *testing.T) {
	for _, delay := range []time.Duration{0, 2 * shortPatience} {
		onDatabases(t, func(t *testing.T, db *source) {
			var log strings.Builder
			s := newScene(t, db, fake.Config{})
			s.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
			s.start()
			time.Sleep(time.Minute)
			s.slow(delay)
			id := s.provider.Queue("linux", fake.Job{Hold: true})[0]
			time.Sleep(time.Minute)
			_, err := s.manager.AbortPool(t.Context(), "linux")
			require.NoError(t, err)
			time.Sleep(time.Minute)
			s.stop()
			assert.Len(t, jobsOf(t, s.history, JobQuery{ID: id}), 1)
			assert.Equal(t, delay > 0, strings.Contains(log.String(), "runner="+s.provider.Job(id).Runner), log.String())
		})
	}
}

func TestWhatPassesTheBacklogsLimitIsRecordedAsAGap(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.start()
		s.fail(true)
		w := s.history.recording.Load().writer
		w.mu.Lock()
		w.size = backlogLimit
		w.mu.Unlock()
		id := s.provider.Queue("linux", fake.Job{Duration: time.Minute})[0]
		time.Sleep(5 * time.Minute)
		s.fail(false)
		time.Sleep(2 * longestRetry)
		gaps, err := s.history.Gaps(t.Context(), time.Time{}, time.Now())
		require.NoError(t, err)
		require.NotEmpty(t, gaps)
		assert.False(t, gaps[0].From.After(s.provider.Job(id).StartedAt))
		assert.False(t, gaps[len(gaps)-1].To.Before(s.provider.Job(id).EndedAt))
	})
}

func TestOldRecordsExpire(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		s := newScene(t, db, fake.Config{})
		s.config.Keep = day
		s.start()
		old := s.provider.Queue("linux", fake.Job{Duration: time.Minute})[0]
		time.Sleep(time.Hour)
		s.stop()
		time.Sleep(2 * day)
		s.start()
		ids := s.provider.Queue("linux", fake.Job{Duration: time.Minute})
		time.Sleep(5 * time.Minute)
		s.assertTrue(ids...)
		assert.Equal(t, 1, usageOf(t, s.history, UsageQuery{})[0].Jobs)
		_, err := s.history.Runner(t.Context(), s.provider.Job(old).Runner)
		assert.ErrorIs(t, err, runner.ErrNotFound)
	})
}

func TestNewNamesEachMistake(t *testing.T) {
	_, err := New(nil, Config{Keep: -1})
	for _, field := range []string{"db: ", "Name: ", "Keep: "} {
		assert.ErrorContains(t, err, field)
	}
}
