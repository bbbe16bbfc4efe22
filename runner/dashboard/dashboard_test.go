package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newWorld() viewtest.World { return viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{}) }

func start(t *testing.T, pools ...runner.Pool) (*runner.Manager, *dashboard.Dashboard) {
	manager := viewtest.NewManager(t, pools...)
	page := dashboard.New(manager)
	viewtest.Run(t, manager)
	return manager, page
}

func get(handler http.Handler, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response
}

func read[T any](t *testing.T, page http.Handler, query string) (part T) {
	t.Helper()
	response := get(page, "/?"+query)
	require.NoError(t, json.Unmarshal(response.Body.Bytes(), &part), response.Body)
	return part
}

func data(t *testing.T, page http.Handler, query string) dashboard.Snapshot {
	t.Helper()
	return read[dashboard.Snapshot](t, page, "part=data&"+query)
}

func TestEachPartIsServedUnderThePolicy(t *testing.T) {
	_, page := start(t)
	for part, contentType := range map[string]string{
		"": "text/html", "style": "text/css", "script": "text/javascript", "icon": "image/svg+xml", "data": "application/json",
	} {
		response := get(page, "/any/path?part="+part)
		require.Equal(t, http.StatusOK, response.Code, part)
		assert.Contains(t, response.Header().Get("Content-Type"), contentType)
		assert.Equal(t, "nosniff", response.Header().Get("X-Content-Type-Options"))
		assert.Equal(t, "no-store", response.Header().Get("Cache-Control"))
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")
		assert.NotContains(t, response.Header().Get("Content-Security-Policy"), "unsafe")
		assert.NotRegexp(t, `https?://\w`, strings.ReplaceAll(response.Body.String(), "http://www.w3.org/2000/svg", ""), part)
	}
}

func TestBadRequests(t *testing.T) {
	_, page := start(t)
	for query, want := range map[string]struct {
		code int
		text string
	}{
		"part=index.html":                    {http.StatusNotFound, "no such part"},
		"part=data&page=0":                   {http.StatusBadRequest, `page is "0"`},
		"part=data&page=<b>":                 {http.StatusBadRequest, `page is "<b>"`},
		"part=usage&days=32":                 {http.StatusBadRequest, "from 1 to 31"},
		"part=jobs":                          {http.StatusNotFound, "no history"},
		"part=advice&pool=linux":             {http.StatusNotFound, "no history"},
		"part=data&minutes=61":               {http.StatusBadRequest, "from 1 to 60"},
		"search=" + strings.Repeat("x", 9e3): {http.StatusRequestURITooLong, "8192 bytes"},
	} {
		response := get(page, "/?"+query)
		assert.Equal(t, want.code, response.Code)
		assert.Contains(t, response.Body.String(), want.text)
		assert.Contains(t, response.Header().Get("Content-Type"), "text/plain")
	}
	response := httptest.NewRecorder()
	page.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))
	assert.Equal(t, http.StatusMethodNotAllowed, response.Code)
}

func TestChartKeepsAnHourOfChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		manager, page := start(t, world.Pool("linux", 1), world.Pool("arm", 1))
		chart := func(query string) (loads [][2]int32) {
			for _, point := range data(t, page, query).Chart {
				loads = append(loads, [2]int32{point.Waiting, point.Busy})
			}
			return loads
		}
		viewtest.Pass(61 * time.Second)
		world.Queue("linux", 2, fake.Job{Duration: time.Minute})
		world.Queue("arm", 1, fake.Job{Duration: time.Minute})
		viewtest.Pass(10 * time.Minute)
		assert.Equal(t, [][2]int32{{0, 0}, {1, 1}, {0, 1}, {0, 0}, {0, 0}}, chart("pool=linux"))
		assert.Equal(t, [][2]int32{{0, 0}, {1, 2}, {0, 1}, {0, 0}, {0, 0}}, chart(""))
		assert.Equal(t, [][2]int32{{0, 0}, {0, 0}}, chart("minutes=5"))

		require.NoError(t, manager.RemovePool(t.Context(), "arm"))
		viewtest.Pass(time.Hour)
		series, points := page.Remembered()
		assert.Equal(t, 1, series, "the pool that is left")
		assert.Equal(t, 1, points)
	})
}

func TestSelection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		arm := world.Pool("arm", 1)
		arm.Min = 1
		_, page := start(t, world.Pool("linux", 60), arm)
		world.Provider.Queue("linux", fake.Job{ID: "Needle", Duration: time.Hour})
		world.Queue("linux", 59, fake.Job{Duration: time.Hour})
		viewtest.Pass(time.Minute)

		for query, want := range map[string]struct{ matches, page, rows int }{
			"": {61, 1, 25}, "page=3": {61, 3, 11}, "page=9223372036854775807": {61, 3, 11},
			"pool=arm": {1, 1, 1}, "pool=gone": {0, 1, 0}, "state=busy": {60, 1, 25}, "search=+nEEd": {1, 1, 1},
		} {
			got := data(t, page, query)
			assert.Equal(t, want.matches, got.Runners.Matches, query)
			assert.Equal(t, want.page, got.Runners.Page, query)
			assert.Len(t, got.Runners.Rows, want.rows, query)
			require.Len(t, got.Pools, 2, query)
			assert.Empty(t, got.Pools[0].Runners, "runners are sent only by the page")
		}
	})
}

func TestFailuresOfAllPoolsAreNewestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		_, page := start(t, world.Pool("a", 1), world.Pool("b", 1))
		for i := range 30 {
			world.Queue([]string{"a", "b"}[i%2], 1, fake.Job{Fail: true})
			viewtest.Pass(time.Minute)
		}
		var pools string
		for _, failure := range data(t, page, "").Failures.Rows {
			pools += failure.Pool
		}
		assert.Equal(t, strings.Repeat("ba", 12)+"b", pools)
		assert.Equal(t, 30, data(t, page, "").Failures.Matches)
		assert.Len(t, data(t, page, "pool=a").Failures.Rows, 15)
	})
}

func TestPageOutlivesItsManager(t *testing.T) {
	manager, page := start(t, newWorld().Pool("linux", 1))
	require.NoError(t, manager.Drain(t.Context()))
	page.Close()
	page.Close()
	assert.Len(t, data(t, page, "").Pools, 1)
}

func BenchmarkData(b *testing.B) {
	page := dashboard.New(viewtest.Crowd(b, 1000))
	b.ReportAllocs()
	var size int
	for b.Loop() {
		size = get(page, "/?part=data").Body.Len()
	}
	b.ReportMetric(float64(size), "bytes/answer")
}

func TestEndingsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		_, page := start(t, world.Pool("linux", 1))
		world.Provider.Queue("linux", fake.Job{ID: "a", Duration: time.Second})
		viewtest.Pass(time.Minute)
		query := "unfolded=" + world.Provider.Job("a").Runner
		assert.Equal(t, runner.ResultSucceeded, data(t, page, query).Unfolded[0].Ending.Result)
		viewtest.Pass(5 * time.Minute)
		assert.Nil(t, data(t, page, query).Unfolded[0].Ending)
	})
}

func TestNoDatabaseDriverIsLinked(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "runner/history")
	assert.NotRegexp(t, `sqlite|pgx`, string(packages))
}
