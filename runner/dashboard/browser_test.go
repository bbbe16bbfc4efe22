package dashboard_test

import (
	"flag"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

var screenshot = flag.String("screenshot", "", "write a picture of the dashboard to this PNG file")

func TestInBrowser(t *testing.T) {
	needBrowser(t)
	b := newBrowser(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *browser)
	}{
		{"scene", testScene}, {"mounts", testMounts}, {"live", testLive},
		{"text stays text", testTextStaysText}, {"crowd", testCrowd}, {"backends and a rollback", testBackends},
		{"waiting jobs", testWaiting}, {"past jobs", testPastJobs},
		{"a runner's end stays readable", testEnding}, {"so does a job's", testJobEnding}, {"what is open stays", testOpenStays}, {"pause freezes", testPause},
		{"a failure is found", testFailureSearch}, {"a tail is the job's and opens at its end", testTail},
		{"the broken pool leads", testBrokenPool}, {"a peak is called one", testPeak}, {"stale shows everywhere", testOutage},
		{"a drain is told truly", testDrain}, {"a drained pool has no next try", testNoRetry},
		{"notices and a changed password", testNotices}, {"tap and back", testTapAndBack},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, b) })
	}
}

func testScene(t *testing.T, b *browser) {
	b.open(t, serveScene(t))
	if *screenshot != "" {
		b.resize(1440, 940)
		b.await(`$("#chart .grid").getBoundingClientRect().right > $("#chart").getBoundingClientRect().right - 10`)
		require.NoError(t, os.WriteFile(*screenshot, b.call("Page.captureScreenshot", nil).Data, 0o644))
	}
	assert.Equal(t, "(1) acme · runnerkit", b.eval(`document.title`))
	assert.Contains(t, b.eval(`$(".pool.failing").innerText`), "runner-gpu:12.9 was not found")
	assert.Contains(t, b.eval(`$(".pool").innerText`), "86% of API calls left")
	assert.Regexp(t, `(?s)out_of_memory.*Raise the runner's memory.*137.*TestExportLargeAccount`, b.eval(`$("#failures").textContent`))
	assert.Equal(t, "true", b.eval(`$("#chart .line").getBBox().height > 20 && $("#runners rect.busy").getBBox().width > 0`))

	const reading = `$("#chart").getAttribute("aria-valuetext")`
	assert.Regexp(t, `^now: \d+ waiting, [1-9]\d* busy`, b.eval(reading))
	b.press("#chart", "Home")
	assert.Regexp(t, `\d\d:\d\d:0\d: \d+ waiting, 0 busy`, b.eval(reading))

	var controls int
	for _, node := range b.call("Accessibility.getFullAXTree", nil).Nodes {
		if strings.Contains(" button combobox searchbox slider image link DisclosureTriangle ", " "+node.Role.Value+" ") && !node.Ignored {
			controls++
			assert.NotEmpty(t, node.Name.Value, "a %s has no name", node.Role.Value)
		}
	}
	assert.Greater(t, controls, 25)

	const background = `getComputedStyle(document.body).backgroundColor`
	light := b.eval(background)
	b.prefer("dark")
	assert.NotEqual(t, light, b.eval(background))
	b.enter("#theme", "light")
	assert.Equal(t, light, b.eval(background))

	b.resize(320, 700)
	b.await(fitsWindow)

	b.press("#chart", "End")
	b.enter("#minutes", "10080")
	b.await(reading + `.startsWith("mean, ")`)
	assert.Regexp(t, `[\d.]+ waiting, [1-9][\d.]* busy, [\d.]+ idle or starting`, b.eval(reading))
	b.press("[data-view=jobs]", "Enter")
	b.await(`$$("#jobs details").length >= 25 && ` + fitsWindow)
	b.press("[data-view=usage]", "Enter")
	b.await(`$$("#groups tbody tr").length === 4 && $$("#scatter .spot").length === 4 && ` + fitsWindow)
	assert.Regexp(t, `(?s)Cost.*no spares.*spare: \d.*forecast.*max: 72`, b.eval(`$("#options").innerText`))
	assert.Equal(t, "true", b.eval(`(([cold, warm]) => warm.y > cold.y && warm.x > cold.x)($$(".spot").map((e) => e.getBoundingClientRect()))`),
		"spares wait less, and cost more")
}

const fitsWindow = `document.documentElement.scrollWidth <= innerWidth && $$(".panel").every((e) => e.scrollWidth <= e.clientWidth)`

func testMounts(t *testing.T, b *browser) {
	page := dashboard.New(viewtest.NewManager(t))
	t.Cleanup(page.Close)
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /exact/route", page)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", page))
	url := serve(t, mux)
	for _, path := range []string{"/", "/exact/route", "/stripped/?other=1"} {
		t.Run(path, func(t *testing.T) {
			b.open(t, url+path)
			assert.Equal(t, "There is no pool.", b.eval(`$("#pools").innerText`))
			assert.Equal(t, "grid", b.eval(`getComputedStyle($("#pools")).display`))
			assert.Empty(t, b.eval(`performance.getEntriesByType("resource").map((e) => e.name).filter((name) => !name.startsWith(location.origin + location.pathname + "?"))`))
		})
	}
}

func testLive(t *testing.T, b *browser) {
	world := newWorld()
	world.Provider.Queue("linux", fake.Job{ID: "first", Duration: time.Hour})
	manager, page := start(t, world.Pool("linux", 2), world.Pool("arm", 1))
	b.open(t, serve(t, page))
	b.await(`$("#runners .badge.busy")`)
	b.press("#runners summary", "Enter")

	world.Queue("linux", 3, fake.Job{Duration: time.Hour})
	b.await(`$("#chart").getAttribute("aria-valuetext").startsWith("now: 2 waiting, 2 busy")`)
	assert.Regexp(t, `(?s)first.*registering.*starting.*busy`, b.eval(`document.activeElement.closest("details[open]").innerText`),
		"an update keeps the focus, and what was unfolded")

	b.press("[data-pool=arm]", "Enter")
	b.await(`$("#runners").innerText === "There is no runner now." && location.hash.includes("pool=arm")`)
	require.NoError(t, manager.RemovePool(t.Context(), "arm"))
	b.await(`$$(".pool").length === 1 && $$("#runners details").length === 2 && !location.hash.includes("pool")`)
	assert.Equal(t, "true", b.eval(`$("#views").hidden`), "there is no history")
}

func testTextStaysText(t *testing.T, b *browser) {
	const markup = `<img class=planted src=x><script class=planted>document.title="planted"</script>`
	world := newWorld()
	pool := world.Pool("linux", 2)
	pool.Metadata = map[string]string{"note": markup}
	pool.Provider = &viewtest.Dressed{Provider: world.Provider, Job: func(job *runner.Job) {
		job.Name, job.Project, job.URL = markup, strings.Repeat("long", 200), "javascript:void(0)"
		if job.ID == "running" {
			job.URL = "http://127.0.0.1/jobs/1"
		}
	}}
	world.Provider.Queue("linux", fake.Job{ID: "running", Duration: time.Hour}, fake.Job{ID: "killed", Duration: time.Hour, Output: markup})
	manager, page := start(t, pool)
	awaitBusy(t, manager, 2)
	world.Backend.Kill(world.Provider.Job("killed").Runner, &runner.Diagnosis{Cause: "own", Message: markup, Hint: markup, Detail: markup})
	b.open(t, serve(t, page))
	b.await(`$("#failures details")`)

	for _, selector := range []string{"#failures .message", "#failures .hint", "[aria-label=Detail]", "[aria-label='Log tail']", "#runners .facts"} {
		assert.Contains(t, b.eval(`$("`+selector+`").textContent`), markup, selector)
	}
	assert.Equal(t, "0", b.eval(`$$(".planted").length`))
	assert.Equal(t, "http://127.0.0.1/jobs/1", b.eval(`$$("main a").map((a) => a.href)`))
	b.eval(`$$("details").forEach((e) => e.open = true)`)
	b.resize(320, 700)
	b.await(fitsWindow)
}

func testCrowd(t *testing.T, b *browser) {
	b.open(t, serve(t, dashboard.New(viewtest.Crowd(t, 1000))))
	assert.Equal(t, "1,000 runners, page 1 of 40", b.eval(`$("#fleet .matches").innerText`))
	assert.Equal(t, "25", b.eval(`$$("#runners > li").length`))
	b.press("#fleet [data-key=Next]", "Enter")
	b.await(`$("#fleet .matches").innerText.includes("page 2 of")`)
	b.enter("#search", "JOB-987")
	b.await(`$("#fleet .matches").innerText === "1 runner" && $("#runners").innerText.includes("job-987")`)
	b.enter("#state", "idle")
	b.await(`$("#runners").innerText === "No runner matches."`)
}

func testBackends(t *testing.T, b *browser) {
	world := viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{Boot: refuseImage("typo")})
	steady := runnertest.NewBackend(runnertest.BackendConfig{Location: "steady", Boot: refuseImage("typo"), Programs: []runnertest.Program{world.Provider}})
	pool := world.Pool("linux", 4)
	pool.Backend, pool.Backends = nil, []runner.PoolBackend{{Name: "spot", Backend: world.Backend, Max: 1}, {Name: "steady", Backend: steady}}
	pool.Rollback, pool.Runner.Image = true, "good"
	world.Queue("linux", 2, fake.Job{Hold: true})
	manager, page := start(t, pool)
	awaitBusy(t, manager, 2)
	b.open(t, serve(t, page))
	assert.Regexp(t, `(?s)on spot · linux-.*on steady \(backend spot is full\)`, b.eval(`$("#runners").innerText`))
	assert.Regexp(t, `(?s)spot 1 of 1 · it is full.*steady 1`, b.eval(`$(".backends").innerText`))

	pool.Runner.Image = "typo"
	require.NoError(t, manager.UpdatePool(pool))
	world.Queue("linux", 1, fake.Job{Hold: true})
	awaitBusy(t, manager, 3)
	b.awaitText(".pool header", "rolled back")
	b.awaitText("#runners", "it has the last good settings")
}

func testWaiting(t *testing.T, b *browser) {
	world := newWorld()
	world.Provider.Queue("linux", fake.Job{ID: "first", Hold: true}, fake.Job{ID: "second", Hold: true}, fake.Job{ID: "third", Hold: true})
	manager, page := start(t, world.Pool("linux", 1))
	awaitBusy(t, manager, 1)
	b.open(t, serve(t, page))
	b.await(`$$("#waiting details").length === 2`)
	b.press("#waiting li:last-child summary", "Enter")
	assert.Regexp(t, `(?s)third.*Raise the pool's maximum.*at its maximum of 1 runner.*Ahead\s+1 job`, b.eval(`$("#waiting [open]").innerText`))
}

func testPastJobs(t *testing.T, b *browser) {
	site := startWithHistory(t, newDatabase(t), dashboard.Config{}, newWorld().Pool("linux", 1))
	site.recordPast(t, "linux", 30, time.Minute, func(i int, job *runner.Job) { job.URL = "http://127.0.0.1/actions/runs/" + job.RunID + "/job/1" })
	url := serve(t, site.page)
	b.open(t, url+"#view=jobs")
	b.await(`$$("#jobs details").length === 25`)
	b.press("#past [data-key=Older]", "Enter")
	b.await(`$$("#jobs details").length === 5`)
	b.press("#jobs summary", "Enter")
	link := b.eval(`$("#jobs .permalink").href`)

	b.navigate("about:blank")
	b.navigate(link)
	b.await(`$$("#jobs details").length === 1 && $("#jobs [open]").innerText.includes("linux-25")`)
	assert.Equal(t, "http://127.0.0.1/actions/runs/run-25/job/1", b.eval(`$("#jobs .facts a").href`))

	b.press("[data-view=now]", "Enter")
	b.enter("#search", "http://127.0.0.1/actions/runs/run-7/job/1")
	b.awaitText("#jobs", "linux-7")
}
