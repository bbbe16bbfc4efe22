package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// These are parts of TestInBrowser, on what someone meets who reads the page while it changes.

func awaitStatus(t *testing.T, manager *runner.Manager, done func(runner.PoolStatus) bool) {
	t.Helper()
	require.Eventually(t, func() bool { return done(manager.Status().Pools[0]) }, patience, 5*time.Millisecond)
}

func awaitBusy(t *testing.T, manager *runner.Manager, n int) {
	t.Helper()
	awaitStatus(t, manager, func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) == n })
}

func refuseImage(image string) func(runner.Spec) runnertest.Boot {
	return func(spec runner.Spec) (boot runnertest.Boot) {
		if spec.Image == image {
			boot.Problem = &runner.Diagnosis{Cause: runner.CauseImagePull, Message: "no such image", Detail: "manifest unknown"}
		}
		return boot
	}
}

// failJobs returns once n jobs, whose IDs are the prefix and a number, have failed one by one in the first pool.
func failJobs(t *testing.T, world viewtest.World, manager *runner.Manager, prefix string, n int) {
	for i := range n {
		id := fmt.Sprint(prefix, i, "x")
		world.Provider.Queue(manager.Status().Pools[0].Name, fake.Job{ID: id, Fail: true, Output: "error in " + id})
		awaitStatus(t, manager, func(p runner.PoolStatus) bool { return len(p.Failures) > 0 && p.Failures[0].Job.ID == id })
	}
}

func testEnding(t *testing.T, b *browser) {
	world := newWorld()
	world.Provider.Queue("linux", fake.Job{ID: "watched", Hold: true, Fail: true, Output: "3 tests failed"})
	manager, page := start(t, world.Pool("linux", 1))
	awaitBusy(t, manager, 1)
	b.open(t, serve(t, page)+"#state=busy")
	b.press("#runners summary", "Enter")
	b.eval(`document.activeElement.blur()`)

	world.Provider.Finish("watched")
	awaitStatus(t, manager, func(p runner.PoolStatus) bool { return len(p.Runners) == 0 })
	b.update()
	b.await(`$("#runners .timeline .gone")`)
	assert.Regexp(t, `(?s)watched.*gone\s+failed.*busy.*gone.*Result\s+failed.*3 tests failed`, b.eval(`$("#runners [open]").innerText`))

	b.eval(`$("#runners details").open = false`)
	b.update()
	b.awaitText("#runners", "No runner matches.")
}

func testJobEnding(t *testing.T, b *browser) {
	world := newWorld()
	world.Provider.Queue("linux", fake.Job{ID: "watched", Hold: true, Fail: true, Output: "3 tests failed"})
	s := startWithHistory(t, newDatabase(t), dashboard.Config{}, world.Pool("linux", 1))
	awaitBusy(t, s.manager, 1)
	b.open(t, serve(t, s.page)+"#view=jobs")
	b.awaitText("#jobs", "running")
	b.press("#jobs summary", "Enter")

	world.Provider.Finish("watched")
	failJobs(t, world, s.manager, "newer", 26)
	b.update()
	b.awaitText("#jobs", "newer25x")
	assert.Regexp(t, `(?s)watched.*failed.*3 tests failed`, b.eval(`$("#jobs [open]").innerText`))
}

func testOpenStays(t *testing.T, b *browser) {
	world := newWorld()
	manager, page := start(t, world.Pool("linux", 1))
	failJobs(t, world, manager, "old", 1)
	b.open(t, serve(t, page))
	b.press("#failures summary", "Enter")
	b.eval(`($("#failures pre").focus(), getSelection().selectAllChildren($("#failures pre")))`)

	failJobs(t, world, manager, "new", 21)
	b.update()
	b.awaitText("#failures", "new20x")
	assert.Contains(t, b.eval(`getSelection()`), "error in old0x")
	assert.Contains(t, b.eval(`document.activeElement.closest("[open]").innerText`), "old0x")
}

func testPause(t *testing.T, b *browser) {
	world := newWorld()
	manager, page := start(t, world.Pool("linux", 1))
	var holding, held atomic.Bool
	b.open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("part") == "data" && holding.Load() {
			held.Store(true)
			<-r.Context().Done() // It is in flight when the reader pauses.
		}
		page.ServeHTTP(w, r)
	})))
	holding.Store(true)
	b.update()
	require.Eventually(t, held.Load, patience, 5*time.Millisecond)
	world.Queue("linux", 1, fake.Job{Hold: true})
	awaitBusy(t, manager, 1)

	b.eval(`(window.fetch = new Proxy(fetch, { apply: (...call) => (window.asked = true, Reflect.apply(...call)) }), window.shown = $("main").innerText)`)
	b.press("#pause", "Enter")
	b.update()
	b.awaitText("#clock", "Paused")
	assert.Equal(t, "true", b.eval(`!window.asked && $("main").innerText === shown`))
	holding.Store(false)
	b.press("#pause", "Enter")
	b.await(`$("#runners .badge.busy")`)
}

func testFailureSearch(t *testing.T, b *browser) {
	world := newWorld()
	s := startWithHistory(t, newDatabase(t), dashboard.Config{}, world.Pool("linux", 1))
	failJobs(t, world, s.manager, "job", 22)
	b.open(t, serve(t, s.page))
	b.awaitText("#trouble .matches", "Each pool keeps its latest 20")
	assert.Regexp(t, `^\d\d:\d\d:\d\d$`, b.eval(`$("#failures time").innerText`))

	b.enter("#search", "job21x")
	b.await(`$$("#failures details").length === 1`)
	b.awaitText("#failures", "job21x")
	b.enter("#search", "job0x")
	b.awaitText("#failures", "No recent failure matches.")
	b.awaitText("#jobs", "job0x")
}

func testTail(t *testing.T, b *browser) {
	world := viewtest.NewWorld(fake.Config{Style: fake.StopFirst, ParseOutput: true}, runnertest.BackendConfig{})
	pool := world.Pool("infra", 1)
	pool.Reusable = true
	manager, page := start(t, pool)
	// These jobs take no time, and the fake tells only a watcher how one has ended.
	awaitStatus(t, manager, func(runner.PoolStatus) bool { return world.Provider.Faults().Calls(fault.News) > 0 })
	world.Provider.Queue("infra", fake.Job{ID: "earlier", Fail: true, Output: "another run's error"},
		fake.Job{ID: "mine", Fail: true, Output: strings.Repeat("step\n", 40) + "my error"}, fake.Job{ID: "later", Hold: true, Output: "another run's step"})
	awaitStatus(t, manager, func(p runner.PoolStatus) bool { return len(p.Failures) == 2 })
	b.open(t, serve(t, page)+"#search=mine")
	b.press("#failures summary", "Enter")
	tail := b.eval(`$("#failures .tail").innerText`)
	assert.Contains(t, tail, "my error")
	assert.NotContains(t, tail, "another run")
	assert.Equal(t, "true", b.eval(`(([box, text]) => text.top < box.top && text.bottom <= box.bottom)($$(".tail, .tail span").map((e) => e.getBoundingClientRect()))`))
}

func testBrokenPool(t *testing.T, b *browser) {
	world := viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{Boot: refuseImage("typo")})
	broken := world.Pool("broken", 1)
	broken.Runner.Image = "typo"
	world.Queue("broken", 1, fake.Job{})
	manager, page := start(t, world.Pool("linux", 1), broken)
	require.Eventually(t, func() bool { return len(manager.Status().Pool("broken").Failures) > 0 }, patience, 5*time.Millisecond)
	failJobs(t, world, manager, "newer", 1)
	b.open(t, serve(t, page))
	b.resize(390, 700)
	assert.Equal(t, "broken,linux", b.eval(`$$("[data-pool]").map((e) => e.innerText)`))
	assert.Equal(t, "image_pull", b.eval(`$$("#failures [open] .cause").map((e) => e.innerText)`))

	b.eval(`$("#failures [open]").open = false`)
	b.press("[data-evidence=broken]", "Enter")
	b.await(`document.activeElement.closest("[open]")?.innerText.includes("manifest unknown")`)
	assert.Equal(t, "true", b.eval(`document.activeElement.getBoundingClientRect().bottom < innerHeight`))
}

func testPeak(t *testing.T, b *browser) {
	var data []byte
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		_, page := start(t, world.Pool("linux", 1))
		viewtest.Pass(time.Second)
		world.Queue("linux", 10, fake.Job{Duration: time.Second})
		viewtest.Pass(59 * time.Minute)
		data = get(page, "/?part=data&minutes=60").Body.Bytes()
	})
	b.open(t, serveParts(t, map[string][]byte{"data": data})+"#minutes=60")
	b.press("#chart", "Home")
	assert.Regexp(t, `^peak, \d\d:\d\d:00 to \d\d:\d\d:1\d: [89] waiting`, b.eval(`$("#chart").getAttribute("aria-valuetext")`))
	b.press("#chart", "ArrowRight")
	assert.Regexp(t, `^\d\d:\d\d:\d\d: 0 waiting`, b.eval(`$("#chart").getAttribute("aria-valuetext")`))
}

func testOutage(t *testing.T, b *browser) {
	world := newWorld()
	world.Queue("linux", 25, fake.Job{Hold: true})
	manager, page := start(t, world.Pool("linux", 25), world.Pool("arm", 1))
	awaitBusy(t, manager, 25)
	var down atomic.Bool
	b.open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		page.ServeHTTP(w, r)
	})))
	b.expectRefusals(t)
	down.Store(true)
	b.update()
	b.awaitText("#outage", "does not answer (HTTP 502)")
	b.eval(`scrollTo(0, 1e6)`)
	assert.Equal(t, "true", b.eval(`scrollY > 300 && $("#outage").getBoundingClientRect().top === 0 && document.title.startsWith("(stale)")`))

	b.enter("#pool", "arm")
	b.awaitText("#fleet", "Nothing is known of this choice")
	assert.NotRegexp(t, `linux|busy\n|25`, b.eval(`$$(".columns .panel > :not(header)").filter((e) => e.checkVisibility()).map((e) => e.innerText)`))
	down.Store(false)
	b.update()
	b.await(`$("#outage").innerText === "" && $("#runners").innerText === "There is no runner now."`)
}

func testDrain(t *testing.T, b *browser) {
	world := viewtest.NewWorld(fake.Config{Style: fake.StopFirst}, runnertest.BackendConfig{})
	world.Provider.Queue("infra", fake.Job{ID: "last", Hold: true}, fake.Job{}, fake.Job{})
	pool := world.Pool("infra", 1)
	pool.Reusable = true
	manager, page := start(t, pool)
	awaitBusy(t, manager, 1)
	drained := make(chan error, 1)
	go func() { drained <- manager.DrainPool(t.Context(), "infra") }()
	awaitStatus(t, manager, func(p runner.PoolStatus) bool { return p.Count(runner.StateDraining) == 1 })
	b.open(t, serve(t, page))
	assert.Equal(t, "now: 2 waiting, 1 busy, 0 idle, 0 starting, 0 leaving", b.eval(`$("#chart").getAttribute("aria-valuetext")`))

	world.Provider.Finish("last")
	require.NoError(t, <-drained)
	b.update()
	b.await(`$$(".pool .badge").map((e) => e.innerText).join() === "drained,not serving"`)
	assert.Contains(t, b.eval(`$("#summary").innerText`), "1 of 1 pool needs attention")
}

func testNoRetry(t *testing.T, b *browser) {
	var data []byte
	synctest.Test(t, func(t *testing.T) {
		world := viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{Boot: refuseImage("typo")})
		drained, active := world.Pool("drained", 1), world.Pool("active", 1)
		drained.Runner.Image, active.Runner.Image, drained.Min, active.Min = "typo", "typo", 1, 1
		manager, page := start(t, drained, active)
		viewtest.Pass(10 * time.Minute)
		require.NoError(t, manager.DrainPool(t.Context(), "drained"))
		require.NotZero(t, manager.Status().Pool("drained").RetryAt)
		data = get(page, "/?part=data").Body.Bytes()
	})
	b.open(t, serveParts(t, map[string][]byte{"data": data}))
	assert.Equal(t, "active", b.eval(`$$(".pool").filter((e) => e.innerText.includes("next try")).map((e) => e.dataset.key)`))
}

func testNotices(t *testing.T, b *browser) {
	page := dashboard.NewWith(viewtest.NewManager(t), dashboard.Config{Notices: func() []runner.Diagnosis {
		return []runner.Diagnosis{{Message: "a reload failed", Detail: "pools[0].max is required", Hint: "Mend the file."}}
	}})
	t.Cleanup(page.Close)
	var changed atomic.Bool
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "old" && !changed.Load() {
			page.ServeHTTP(w, r)
			return
		}
		if r.Header.Get("X-Requested-With") == "" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	b.open(t, strings.Replace(url, "//", "//anyone:old@", 1))
	b.expectRefusals(t)
	assert.Regexp(t, `(?s)A reload failed\..*max is required.*Mend the file`, b.eval(`$("#notices").innerText`))
	changed.Store(true)
	b.update()
	b.awaitText("#outage", "no longer accepted: reload the page")
}

func testTapAndBack(t *testing.T, b *browser) {
	_, page := start(t, newWorld().Pool("linux", 1))
	b.open(t, serve(t, page))
	b.tap("#chart")
	b.await(`$("#chart .cursor") && document.activeElement === $("#chart")`)

	b.enter("#pool", "linux")
	b.enter("#search", "a")
	b.enter("#search", "ab")
	b.eval(`history.back()`)
	b.await(`$("#search").value === "" && $("#pool").value === "linux"`)
	b.eval(`history.back()`)
	b.await(`$("#pool").value === "" && !$("[aria-pressed=true]")`)
}
