// Package dashboard is a live, read-only web page for a [runner.Manager]: its pools
// and their health, a chart of waiting jobs against runners, each runner's timeline,
// and the latest failures with their evidence. With a [history.History] it also has
// past jobs, usage, and what other settings would have cost.
//
// The page is embedded and loads nothing from elsewhere. It shows log tails and job
// names, and checks no credential: put it behind your own authentication.
package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

//go:embed assets
var assets embed.FS

// policy allows the page's own script, style and data. With Trusted Types and no
// policy for them, the browser refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'; trusted-types 'none'"

const longestQuery = 8192

// scripts are sent as one response, since a module's imports would need paths.
var scripts = []string{
	"dom.js", "format.js", "feed.js", "selection.js", "plot.js", "chart.js",
	"pools.js", "waiting.js", "runners.js", "failures.js", "jobs.js", "usage.js", "advice.js", "main.js",
}

// Config configures a [Dashboard]. Each field is optional.
type Config struct {
	// History adds past jobs, charts of a day and a week, usage, and wait against
	// cost. The Dashboard uses at most three of its database's connections.
	History *history.History
	// Notices gives faults of your own program, such as a refused config, for the top
	// of the page. It is called for each update, and not for a [Dashboard.View].
	Notices func() []runner.Diagnosis
	// Hint rewords each hint, such as to name a setting as your own users know it.
	Hint func(string) string
}

// Dashboard is an [http.Handler] that serves the page.
type Dashboard struct {
	config   *Config
	manager  *runner.Manager
	follower *follow.Follower
	samples  *samples
	endings  *endings
	advisor  *advisor
	// readers holds a token for each request that reads the history.
	readers chan struct{}
}

// New is [NewWith] a zero [Config]: the page shows the present, and a chart of the last hour.
func New(manager *runner.Manager) *Dashboard { return NewWith(manager, Config{}) }

// NewWith returns a Dashboard for manager. It follows that in a goroutine, until
// [runner.Manager.Run] returns or [Dashboard.Close].
func NewWith(manager *runner.Manager, config Config) *Dashboard {
	d := &Dashboard{
		config: &config, manager: manager, samples: new(samples), endings: new(endings),
		advisor: newAdvisor(config.History), readers: make(chan struct{}, mostReaders),
	}
	d.follower = follow.Start(manager, follow.View{
		Kinds: []runner.EventKind{runner.EventRunnerChanged, runner.EventRunnerFailed, runner.EventJobEnded}, Event: d.endings.note,
		Look: func(status runner.Status) { d.samples.take(status); d.endings.expire(status.Time) }, Interval: sampleInterval,
		End: d.advisor.close,
	})
	return d
}

// ServeHTTP answers GET and HEAD. It ignores the path, and tells the page's parts
// apart by the query, which is private to the page. So one route of any name is
// enough, with or without a final slash, [http.StripPrefix] or a proxy.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.serve(w, r, audience{status: d.manager.Status})
}

// View returns the page for the named pools alone, as [runner.Manager.View] shows
// them, and with only their history. It is cheap, so make one for each request.
func (d *Dashboard) View(pools ...string) http.Handler {
	tenant := audience{status: d.manager.View(pools...).Status, pools: append([]string{}, pools...)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.serve(w, r, tenant) })
}

func (d *Dashboard) serve(w http.ResponseWriter, r *http.Request, reader audience) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only: use GET", http.StatusMethodNotAllowed)
		return
	}
	if len(r.URL.RawQuery) > longestQuery {
		http.Error(w, "the query is longer than "+strconv.Itoa(longestQuery)+" bytes", http.StatusRequestURITooLong)
		return
	}
	switch r.URL.Query().Get("part") {
	case "":
		serveAssets(w, "text/html; charset=utf-8", "index.html")
	case "style":
		serveAssets(w, "text/css; charset=utf-8", "style.css")
	case "script":
		serveAssets(w, "text/javascript; charset=utf-8", scripts...)
	case "icon":
		serveAssets(w, "image/svg+xml", "icon.svg")
	case "data":
		serveJSON(w, r, reader, d.snapshot)
	case "jobs":
		serveJSON(w, r, reader, fromHistory(d, d.pastJobs))
	case "trend":
		serveJSON(w, r, reader, fromHistory(d, d.trend))
	case "usage":
		serveJSON(w, r, reader, fromHistory(d, d.usage))
	case "advice":
		serveJSON(w, r, reader, d.advice)
	default:
		http.Error(w, "the dashboard has no such part", http.StatusNotFound)
	}
}

// Close stops the recording of the chart, and any replay; the rest still follows the
// Manager. It is needed only to drop a Dashboard before its Manager stops, and is safe to repeat.
func (d *Dashboard) Close() { d.follower.Close() }

// part makes one of the page's pieces of data.
type part[T any] func(context.Context, selection) (T, error)

func serveJSON[T any](w http.ResponseWriter, r *http.Request, reader audience, answer part[T]) {
	var data T
	chosen, err := parseSelection(r.URL.Query(), reader)
	if err == nil {
		data, err = answer(r.Context(), chosen)
	}
	var body []byte
	if err == nil {
		body, err = json.Marshal(data)
	}
	switch {
	case err == nil:
		serve(w, "application/json", body)
	case errors.Is(err, runner.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, runner.ErrNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	default:
		http.Error(w, reader.explain(err), http.StatusServiceUnavailable)
	}
}

func serveAssets(w http.ResponseWriter, contentType string, names ...string) {
	var body []byte
	for _, name := range names {
		content, err := assets.ReadFile("assets/" + name)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		body = append(body, content...)
	}
	serve(w, contentType, body)
}

func serve(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // It fails only if the browser has left.
}
