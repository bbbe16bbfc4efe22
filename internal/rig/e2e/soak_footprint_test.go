//go:build linux

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// footprint is what the daemon holds on to.
type footprint struct{ goroutines, files, heap int }

func (f footprint) String() string {
	return fmt.Sprintf("%d goroutines, %d open files, %d KiB of heap", f.goroutines, f.files, f.heap>>10)
}

func (f footprint) within(base, leeway footprint) bool {
	return f.goroutines <= base.goroutines+leeway.goroutines && f.files <= base.files+leeway.files && f.heap <= base.heap+leeway.heap
}

// leeway is the growth that still counts as flat, however many jobs were served. It
// covers the watches that a fault may have broken at the time of the first reading.
func (s *soak) leeway() footprint {
	watches := 1 // GitHub's message queue.
	if s.Kind != onProcess {
		watches += len(s.lanes)
	}
	return footprint{goroutines: 5 * watches, files: 1 + watches, heap: 1 << 20}
}

// measure returns the least of many readings, which leaves out calls under way and
// garbage. It reads through several collections, and on until the result is enough,
// since the history tracks a runner for minutes after it has gone.
func (s *soak) measure(enough func(footprint) bool) footprint {
	const collections = 4
	spell := 8 * time.Second // A server takes a connection that was never used for idle after five.
	if s.form.hurried {
		spell = time.Second
	}
	defer s.keepAlive(true)
	d, least := s.daemon, footprint{math.MaxInt, math.MaxInt, math.MaxInt}
	for began, before := time.Now(), math.MaxInt; time.Since(began) < stall; time.Sleep(tick / 5) {
		s.keepAlive(false)
		metrics := d.get("/metrics")
		least.goroutines = min(least.goroutines, d.figure(metrics, "go_goroutines "))
		least.files = min(least.files, s.openFiles())
		least.heap = min(least.heap, d.figure(metrics, "go_memstats_heap_alloc_bytes "))
		collected := d.figure(metrics, "go_gc_duration_seconds_count ")
		before = min(before, collected)
		if collected-before >= collections && time.Since(began) >= spell && enough(least) {
			break
		}
	}
	return least
}

// openFiles leaves out the process backend's stock of copies of an install, which grows with the bursts, up to its limit.
func (s *soak) openFiles() (files int) {
	const fullStock = 8 * 48
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.daemon.cmd.Process.Pid))
	require.NoError(s.t, err)
	require.NotEmpty(s.t, descriptors)
	stock := 0
	for _, descriptor := range descriptors {
		if path, err := os.Readlink(descriptor); strings.Contains(path, "/runners/#") {
			stock++
		} else if err == nil {
			files++
		}
	}
	require.LessOrEqual(s.t, stock, fullStock)
	return files
}

// keepAlive, when off, closes the idle connections, which a transport may keep in any number up to its limit.
func (s *soak) keepAlive(on bool) {
	s.engine.front.server.SetKeepAlivesEnabled(on)
	for _, l := range s.lanes {
		l.front.server.SetKeepAlivesEnabled(on)
	}
}
