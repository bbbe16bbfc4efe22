package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/url"
	"sync"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// tenant is a customer, with an organization at each service and a quota of runners.
type tenant struct {
	ID                        string
	GitHub, GitHubToken       string
	Terraform, TerraformToken string
	Quota                     int
}

func poolsOf(id string) []string { return []string{id + "-github", id + "-terraform"} }

// platform keeps one Manager in step with its table of tenants.
type platform struct {
	db          *sql.DB
	backend     runner.Backend
	operatorKey string
	// capacity is the most runners of all tenants together.
	capacity int
	// github and terraform, if not nil, reach the services.
	github, terraform http.RoundTripper

	manager *runner.Manager
	history *history.History
	// changing orders the changes to the tenants, and guards pools, which keeps each tenant's clients.
	changing sync.Mutex
	pools    map[string][]runner.Pool
}

func (p *platform) open(ctx context.Context) (err error) {
	const name, schema = "platform", `CREATE TABLE IF NOT EXISTS tenants (id PRIMARY KEY, key, github, github_token, terraform, terraform_token, quota)`
	if _, err = p.db.ExecContext(ctx, schema); err != nil {
		return err
	}
	if p.history, err = history.New(p.db, history.Config{Name: name, HourlyPrice: func(_, _ string) float64 { return 0.60 }}); err != nil {
		return err
	}
	if p.manager, err = runner.NewManager(runner.Config{Name: name}); err != nil {
		return err
	}
	p.pools = map[string][]runner.Pool{}
	return p.apply(ctx, p.db)
}

func (p *platform) run(ctx context.Context) error {
	defer p.history.Record(p.manager)()
	return p.manager.Run(ctx)
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// apply gives the Manager two pools and a budget for each tenant that from has.
func (p *platform) apply(ctx context.Context, from querier) error {
	rows, err := from.QueryContext(ctx, `SELECT id, github, github_token, terraform, terraform_token, quota FROM tenants`)
	if err != nil {
		return err
	}
	defer rows.Close()
	var pools []runner.Pool
	budgets, made := []runner.Budget{{Name: "all", Runners: p.capacity}}, map[string][]runner.Pool{}
	for rows.Next() && err == nil {
		var t tenant
		err = rows.Scan(&t.ID, &t.GitHub, &t.GitHubToken, &t.Terraform, &t.TerraformToken, &t.Quota)
		if made[t.ID] = p.pools[t.ID]; err == nil && made[t.ID] == nil {
			made[t.ID], err = p.newPools(t)
		}
		pools, budgets = append(pools, made[t.ID]...), append(budgets, runner.Budget{Name: t.ID, Parent: "all", Runners: t.Quota})
	}
	if err = errors.Join(err, rows.Err()); err != nil {
		return err
	}
	p.pools = made
	return p.manager.Update(pools, budgets)
}

func (p *platform) newPools(t tenant) ([]runner.Pool, error) {
	gh, ghErr := github.NewClient(github.Config{
		URL: "https://github.com/" + url.PathEscape(t.GitHub), Token: registration.FromValue(t.GitHubToken), Transport: p.github,
	})
	tf, err := terraform.NewClient(terraform.Config{Organization: t.Terraform, Token: registration.FromValue(t.TerraformToken), Transport: p.terraform})
	if err = errors.Join(ghErr, err); err != nil {
		return nil, err
	}
	agents, err := tf.NewAgentPool(terraform.AgentPoolConfig{Name: "platform", Create: true})
	var pools []runner.Pool
	for i, provider := range []runner.Provider{gh.ScaleSet("platform"), agents} {
		pools = append(pools, runner.Pool{Name: poolsOf(t.ID)[i], Provider: provider, Backend: p.backend, Max: t.Quota, Budget: t.ID, Finish: p.history.Finish})
	}
	return pools, err
}

// change edits the table of tenants, unless the Manager refuses the result.
func (p *platform) change(ctx context.Context, statement string, args ...any) error {
	tx, err := p.db.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	if _, err = tx.ExecContext(ctx, statement, args...); err == nil {
		err = p.apply(ctx, tx)
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
