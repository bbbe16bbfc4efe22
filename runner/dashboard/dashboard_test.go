package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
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

func data(t *testing.T, page http.Handler, query string) (snapshot dashboard.Snapshot) {
	t.Helper()
	response := get(page, "/?part=data&"+query)
	require.NoError(t, json.Unmarshal(response.Body.Bytes(), &snapshot), response.Body)
	return snapshot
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
		"part=data&minutes=61":               {http.StatusBadRequest, "from 1 to 60"},
		"search=" + strings.Repeat("x", 3e3): {http.StatusRequestURITooLong, "2048 bytes"},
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
		for _, failure := range data(t, page, "").Failures {
			pools += failure.Pool
		}
		assert.Equal(t, strings.Repeat("ba", 10), pools)
		assert.Len(t, data(t, page, "pool=a").Failures, 15)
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

func TestATenantsPageShowsNothingOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		_, page := start(t, world.Pool("mine", 1), world.Pool("theirs", 1))
		world.Provider.Queue("theirs", fake.Job{Duration: time.Minute, Fail: true}, fake.Job{Duration: time.Hour}, fake.Job{})
		viewtest.Pass(2 * time.Minute)
		for _, query := range []string{"", "pool=theirs", "search=theirs"} {
			body := get(page.View("mine"), "/?part=data&"+query).Body.String()
			assert.Contains(t, body, `"mine"`)
			assert.NotContains(t, body, "theirs")
			assert.NotRegexp(t, `"(waiting|busy)":[1-9]`, body)
		}
		assert.Regexp(t, `"busy":1`, get(page.View("theirs"), "/?part=data").Body.String())
	})
}
