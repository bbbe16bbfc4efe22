package simulation

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	stormLength = 15 * time.Minute
	// calmLimit is far more than the queued jobs need, even on one runner.
	calmLimit = 12 * time.Hour
)

func TestPromisesHoldInAStorm(t *testing.T) {
	first, seeds := setting(t, "RUNNERKIT_SEED", 1), setting(t, "RUNNERKIT_SEEDS", 500)
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { simulate(t, seed) })
		})
	}
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	require.NoError(t, err, name)
	return n
}

func simulate(t *testing.T, seed uint64) {
	w := newWorld(seed)
	w.plantForeigners()
	w.startManagers()
	for end := time.Now().Add(stormLength); time.Now().Before(end); {
		time.Sleep(w.dice.duration(20 * time.Second))
		w.reviveManagers()
		w.happen()
		w.checkStatus()
	}

	w.calm()
	for end := time.Now().Add(calmLimit); w.unfinishedJobs() > 0 && time.Now().Before(end); {
		time.Sleep(30 * time.Second)
	}
	if n := w.unfinishedJobs(); n > 0 {
		w.violate("only what can work counts, and nothing stuck stops the rest: %d jobs never ran: %s", n, w.statusText())
	}

	w.liftCurses()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
	defer cancel()
	if err := w.leader().Drain(ctx); err != nil {
		w.violate("nothing leaks: %v: %s", err, w.statusText())
	}
	w.stopManagers()
	w.checkRemains()
	if report := w.report(); report != "" {
		t.Errorf("repeat with RUNNERKIT_SEED=%d RUNNERKIT_SEEDS=1\n%s", seed, report)
	}
}
