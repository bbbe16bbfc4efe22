// Package dashboard is a live, read-only web page for a [runner.Manager]: its pools
// and their health, a chart of waiting jobs against runners, each runner's timeline,
// and the latest failures with their evidence.
//
// The page is embedded and loads nothing from elsewhere. It shows log tails and job
// names, and checks no credential: put it behind your own authentication.
package dashboard

import (
	"embed"
	"net/http"
	"strconv"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

//go:embed assets
var assets embed.FS

// policy allows the page's own script, style and data. With Trusted Types and no
// policy for them, the browser refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'; trusted-types 'none'"

const longestQuery = 2048

// Dashboard is an [http.Handler] that serves the page.
type Dashboard struct {
	manager  *runner.Manager
	follower *follow.Follower
	history  *history
}

// New returns a Dashboard for manager. Its chart begins now, and keeps an hour. It
// has one goroutine, until [runner.Manager.Run] returns or [Dashboard.Close].
func New(manager *runner.Manager) *Dashboard {
	d := &Dashboard{manager: manager, history: new(history)}
	d.follower = follow.Start(manager, follow.View{
		// The chart shows levels, so the subscription only tells when the Manager stops.
		Kinds: []runner.EventKind{runner.EventPoolChanged}, Event: func(runner.Event) {},
		Look: d.history.sample, Interval: sampleInterval,
	})
	return d
}

// ServeHTTP answers GET and HEAD. It ignores the path, and tells the page's parts
// apart by the query, which is private to the page. So one route of any name is
// enough, with or without a final slash, [http.StripPrefix] or a proxy.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.serve(w, r, d.manager.Status)
}

// View returns the page for the named pools alone, as [runner.Manager.View] shows
// them. It is cheap, so make one for each request.
func (d *Dashboard) View(pools ...string) http.Handler {
	view := d.manager.View(pools...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.serve(w, r, view.Status) })
}

func (d *Dashboard) serve(w http.ResponseWriter, r *http.Request, status func() runner.Status) {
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
	switch query := r.URL.Query(); query.Get("part") {
	case "":
		serveAssets(w, "text/html; charset=utf-8", "index.html")
	case "style":
		serveAssets(w, "text/css; charset=utf-8", "style.css")
	case "script":
		// One response, since a module's imports would need paths.
		serveAssets(w, "text/javascript; charset=utf-8", "dom.js", "format.js", "chart.js", "pools.js", "runners.js", "failures.js", "main.js")
	case "icon":
		serveAssets(w, "image/svg+xml", "icon.svg")
	case "data":
		d.serveData(w, query, status)
	default:
		http.Error(w, "the dashboard has no such part", http.StatusNotFound)
	}
}

// Close stops the recording of the chart; the rest still follows the Manager. It is
// needed only to drop a Dashboard before its Manager stops, and is safe to repeat.
func (d *Dashboard) Close() { d.follower.Close() }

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
