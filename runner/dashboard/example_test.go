package dashboard_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// One route of any name serves the whole page.
func Example() {
	provider := fake.New(fake.Config{})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: provider, Backend: backend, Max: 4,
	}}})
	if err != nil {
		log.Fatal(err)
	}
	page := dashboard.New(manager)
	defer page.Close()
	mux := http.NewServeMux()
	mux.Handle("GET /admin/runners", page)

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/admin/runners", nil))
	fmt.Println(response.Code, response.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
