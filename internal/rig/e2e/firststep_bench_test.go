//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// BenchmarkFirstStep times jobs from their queueing until the last of them is in its first
// step, on GitHub's own runner. A cold job finds no runner, and a warm one an idle runner.
// The floor is the same runner started by hand. The two take turns, and each iteration is
// one turn of both, so set their number with -benchtime, such as 3x. The figures are medians.
func BenchmarkFirstStep(b *testing.B) {
	testbed.Runner(b)
	for _, kind := range []string{onProcess, onDocker, onKubernetes} {
		b.Run(kind, func(b *testing.B) {
			r := newRace(b, kind)
			for _, jobs := range []int{1, burst} {
				b.Run(fmt.Sprint("cold/", jobs), func(b *testing.B) { r.compare(b, jobs, false) })
				b.Run(fmt.Sprint("warm/", jobs), func(b *testing.B) { r.compare(b, jobs, true) })
			}
		})
	}
}

const (
	burst = 5
	// settleTime lets the machine finish what came before a timing, such as a removal.
	settleTime = 300 * time.Millisecond
)

// race compares a Manager that has its default settings with starts by hand.
type race struct {
	githubBed
	manager *runner.Manager
	// steps gets a connection from each first step, which lasts until that is closed.
	steps *net.TCPListener
}

func newRace(b *testing.B, kind string) race {
	place, host := newBed(b, kind), "127.0.0.1"
	rehearsal := 1 // An untimed job has the engine pull the image.
	var err error
	if kind == onProcess {
		rehearsal = burst // The backend copies the install ahead for as many starts as it has seen at once.
		place.backend, err = process.New(process.Config{Dir: b.TempDir(), Install: testbed.Runner(b)})
		require.NoError(b, err)
	} else {
		place.Image, host = realImage(b), testbed.Host(b)
	}
	r := race{githubBed: newGitHubBed(place)}
	r.steps, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(host)})
	require.NoError(b, err)
	b.Cleanup(func() { _ = r.steps.Close() })

	r.manager, err = runner.NewManager(runner.Config{Name: r.Manager, Pools: []runner.Pool{r.pool}})
	require.NoError(b, err)
	ended := make(chan error, 1)
	go func() { ended <- r.manager.Run(b.Context()) }()
	b.Cleanup(func() { assert.NoError(b, <-ended) })
	r.managed(b, rehearsal, false)
	return r
}

func (r race) compare(b *testing.B, jobs int, warm bool) {
	var ours, floor []time.Duration
	for b.Loop() {
		ours, floor = append(ours, r.managed(b, jobs, warm)), append(floor, r.byHand(b, jobs, warm))
	}
	b.Logf("runnerkit %v, floor %v", ours, floor)
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1e3
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "ms")
	b.ReportMetric(median(floor), "floor-ms")
	b.ReportMetric(median(ours)/median(floor), "ratio")
}

func (r race) managed(b *testing.B, jobs int, warm bool) time.Duration {
	keep := func(spares int) {
		r.pool.Min = spares
		require.NoError(b, r.manager.UpdatePool(r.pool))
	}
	if warm {
		keep(jobs)
		r.awaitOnline(jobs)
	}
	took, finish := r.timeJobs(b, "linux", jobs, func() {})
	if warm {
		keep(0)
	}
	finish()
	pool := r.awaitPool(r.manager, "the pool is empty", func(p runner.PoolStatus) bool { return len(p.Runners) == 0 && p.Desired == 0 })
	require.Empty(b, pool.Failures)
	return took
}

func (r race) byHand(b *testing.B, jobs int, warm bool) time.Duration {
	var runners []handRunner
	for range jobs {
		runners = append(runners, newHandRunner(b, r.bed))
	}
	all := func(do func(handRunner) error) {
		var calls errgroup.Group
		for _, one := range runners {
			calls.Go(func() error { return do(one) })
		}
		require.NoError(b, calls.Wait())
	}
	start := func() { all(func(one handRunner) error { return startByHand(b.Context(), r.URL, one) }) }
	defer all(handRunner.remove)
	if warm {
		start()
		r.awaitOnline(jobs)
		start = func() {}
	}
	took, finish := r.timeJobs(b, handLabel, jobs, start)
	finish()
	return took
}

func (r race) awaitOnline(runners int) {
	r.awaitService("the runners are online", func(record githubtest.Record) bool {
		return len(record.Runners) == runners && !slices.ContainsFunc(record.Runners, func(r githubtest.Runner) bool { return !r.Online })
	})
}

// timeJobs queues jobs, calls start, and waits until each is in its first step. They stay there until finish.
func (r race) timeJobs(b *testing.B, label string, jobs int, start func()) (took time.Duration, finish func()) {
	step := "cat </dev/tcp/" + strings.Replace(r.steps.Addr().String(), ":", "/", 1)
	done := r.service.Record().Done + jobs
	require.NoError(b, r.steps.SetDeadline(time.Now().Add(patience)))
	time.Sleep(settleTime)

	began := time.Now()
	r.service.Queue(slices.Repeat([]githubtest.Job{{Labels: []string{label}, Steps: []string{step}}}, jobs)...)
	start()
	var held []io.Closer
	for range jobs {
		conn, err := r.steps.Accept()
		require.NoError(b, err)
		held = append(held, conn)
	}
	return time.Since(began).Round(time.Millisecond), func() {
		for _, conn := range held {
			_ = conn.Close()
		}
		r.awaitDone(done)
	}
}
