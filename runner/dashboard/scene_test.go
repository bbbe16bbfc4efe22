package dashboard_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

const compilerOutput = `Run go test -race ./...
ok      acme/api/auth      4.112s
ok      acme/api/billing  11.870s
=== RUN   TestExportLargeAccount`

// namedBackend passes for a backend of another kind.
type namedBackend struct {
	*runnertest.Backend
	kind string
}

func (b namedBackend) Describe() runner.BackendInfo {
	info := b.Backend.Describe()
	info.Kind = b.kind
	return info
}

func bootInScene(spec runner.Spec) runnertest.Boot {
	if spec.Owner.Pool == "gpu" {
		return runnertest.Boot{Delay: 100 * time.Second, Problem: &runner.Diagnosis{
			Cause: runner.CauseImagePull, Message: "image acme/runner-gpu:12.9 was not found", Detail: "manifest unknown",
		}}
	}
	return runnertest.Boot{Delay: time.Duration(15+rand.IntN(15)) * time.Second}
}

func nameInScene(job *runner.Job) {
	names := []string{"api/test (race)", "web/build", "web/e2e (chromium)", "api/lint", "mobile/bundle", "docs/publish", "api/integration"}
	id, _ := strconv.Atoi(job.ID)
	job.Project, job.Name, _ = strings.Cut(names[id%len(names)], "/")
	job.Project = "acme/" + job.Project
}

func poolsInScene(world viewtest.World) []runner.Pool {
	pool := func(name, provider, backend string, most, spare int) runner.Pool {
		dressed := &viewtest.Dressed{Provider: world.Provider, Kind: provider, Job: nameInScene}
		if provider == "github" {
			dressed.Meter = func() runner.Usage {
				return runner.Usage{Client: provider, Limits: []runner.RateLimit{{Name: "core", Limit: 5000, Remaining: 4310}}}
			}
		}
		return runner.Pool{
			Name: name, Provider: dressed, Backend: namedBackend{world.Backend, backend}, Max: most, Scaler: scaling.Spare(spare),
			Runner: runner.Template{Image: "acme/runner-" + name + ":12.9"},
		}
	}
	linux := pool("linux", "github", "kubernetes", 36, 3)
	onDemand := runnertest.NewBackend(runnertest.BackendConfig{Location: "on-demand", Boot: bootInScene, Programs: []runnertest.Program{world.Provider}})
	linux.Backend, linux.Backends = nil, []runner.PoolBackend{{Name: "spot", Backend: linux.Backend, Max: 24}, {Name: "on-demand", Backend: onDemand}}
	return []runner.Pool{
		linux, pool("arm64", "github", "docker", 8, 0),
		pool("gpu", "github", "kubernetes", 1, 0), pool("infra", "terraform", "docker", 5, 1),
	}
}

// playScene has a quarter of an hour of work pass: two bursts, failures, and a broken pool.
func playScene(world viewtest.World) {
	random, id := rand.New(rand.NewPCG(1, 2)), 48200
	queue := func(pool string, n int, shortest time.Duration) {
		for range n {
			id++
			duration := shortest + time.Duration(random.IntN(150))*time.Second
			world.Provider.Queue(pool, fake.Job{ID: strconv.Itoa(id), Duration: duration, Fail: id%70 == 0})
		}
	}
	for step := range 180 {
		arrivals := random.IntN(2)
		if step >= 40 && step < 54 || step >= 160 && step < 174 {
			arrivals += 2
		}
		queue("linux", arrivals, time.Minute)
		switch {
		case step == 140:
			queue("gpu", 2, time.Minute)
		case step == 150:
			world.Provider.Queue("infra", fake.Job{ID: "48006", Duration: time.Hour})
			world.Provider.Queue("arm64", fake.Job{ID: "48013", Duration: time.Hour, Output: compilerOutput})
		case step == 177:
			world.Backend.Kill(world.Provider.Job("48013").Runner, &runner.Diagnosis{
				Cause: runner.CauseOutOfMemory, Message: "the runner used more than its 4 GiB of memory",
			})
		case step%12 == 0:
			queue("arm64", 1, 3*time.Minute)
		}
		viewtest.Pass(5 * time.Second)
	}
}

// serveScene serves the page with the data of a scene that was played in virtual time.
func serveScene(t *testing.T) (url string) {
	parts, database := map[string][]byte{}, newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(14 * time.Hour)
		world := viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{Boot: bootInScene})
		site := startWithHistory(t, database, dashboard.Config{}, poolsInScene(world)...)
		site.recordPast(t, "linux", 100, 100*time.Minute, nil)
		playScene(world)
		for _, query := range []string{"advice&pool=linux", "data", "jobs", "trend", "usage", "advice&pool=linux"} {
			part, _, _ := strings.Cut(query, "&")
			parts[part] = get(site.page, "/?part="+query).Body.Bytes()
			synctest.Wait()
		}
	})
	return serveParts(t, parts)
}

// serveParts serves the page with fixed data.
func serveParts(t *testing.T, parts map[string][]byte) (url string) {
	page := dashboard.New(viewtest.NewManager(t))
	t.Cleanup(page.Close)
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, ok := parts[r.URL.Query().Get("part")]; ok {
			_, _ = w.Write(data)
			return
		}
		page.ServeHTTP(w, r)
	}))
}

func serve(t *testing.T, handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
