package main

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/history"
)

func (p *platform) routes() http.Handler {
	mux, board := http.NewServeMux(), dashboard.NewWith(p.manager, dashboard.Config{History: p.history})
	mux.Handle("POST /tenants", p.guard(answer(p.onboard)))
	mux.Handle("DELETE /tenants/{id}", p.guard(answer(p.offboard)))
	mux.Handle("GET /tenants/{id}/bills/{month}", p.guard(answer(p.bill)))
	mux.Handle("GET /tenants/{id}/dashboard", p.guard(func(w http.ResponseWriter, r *http.Request) {
		board.View(poolsOf(r.PathValue("id"))...).ServeHTTP(w, r)
	}))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 1<<16))
}

// guard admits the operator's key as a password, and the key of the tenant in the path.
func (p *platform) guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		own := p.operatorKey // It stays if there is no such tenant.
		_ = p.db.QueryRowContext(r.Context(), `SELECT key FROM tenants WHERE id = ?`, r.PathValue("id")).Scan(&own)
		if subtle.ConstantTimeCompare([]byte(password), []byte(own))+subtle.ConstantTimeCompare([]byte(password), []byte(p.operatorKey)) == 0 {
			w.Header().Set("WWW-Authenticate", "Basic")
			http.Error(w, "give your key as the password", http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func answer[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch value, err := handle(r); {
		case errors.Is(err, runner.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(value) // Only a caller that has left makes it fail.
		}
	}
}

type account struct{ ID, Key string }

func (p *platform) onboard(r *http.Request) (account, error) {
	var t tenant
	if err := json.NewDecoder(r.Body).Decode(&t); err != nil {
		return account{}, fmt.Errorf("the tenant is %w: %w", runner.ErrInvalid, err)
	}
	p.changing.Lock()
	defer p.changing.Unlock()
	a := account{ID: "t" + strings.ToLower(rand.Text()[:12]), Key: rand.Text()}
	return a, p.change(r.Context(), `INSERT INTO tenants VALUES (?, ?, ?, ?, ?, ?, ?)`, a.ID, a.Key, t.GitHub, t.GitHubToken, t.Terraform, t.TerraformToken, t.Quota)
}

// offboard kills the tenant's jobs, and returns what is left at its services.
func (p *platform) offboard(r *http.Request) (left []string, err error) {
	p.changing.Lock()
	defer p.changing.Unlock()
	for _, pool := range poolsOf(r.PathValue("id")) {
		names, err := p.manager.AbortPool(r.Context(), pool)
		if err != nil && !errors.Is(err, runner.ErrNotFound) {
			return nil, err
		}
		left = append(left, names...)
	}
	return left, p.change(r.Context(), `DELETE FROM tenants WHERE id = ?`, r.PathValue("id"))
}

func (p *platform) bill(r *http.Request) ([]history.Usage, error) {
	month, err := time.Parse("2006-01", r.PathValue("month"))
	if err != nil {
		return nil, fmt.Errorf("the month is %w: write it like 2026-03", runner.ErrInvalid)
	}
	return p.history.Usage(r.Context(), history.UsageQuery{Pools: poolsOf(r.PathValue("id")), Since: month, Until: month.AddDate(0, 1, 0)})
}
