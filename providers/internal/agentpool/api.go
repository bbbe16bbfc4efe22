package agentpool

import (
	"context"
	"net/http"
	"net/url"

	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// API is the part of a [Service] that both vendors' APIs have in common: all but Queue.
type API struct {
	Client *jsonapi.Client
	// InPool is the In of the pool's [Locator].
	InPool func(ctx context.Context, call func(id string) error) error
	// AgentList returns the path and the query that list a pool's agents.
	AgentList func(pool string) (string, url.Values)
	// TokenKind is the type of an agent token, and TokenOrder the query of their list.
	TokenKind  string
	TokenOrder url.Values
	Runs       *Runs
}

type agentAttributes struct {
	Name, Status string
	Error        string `json:"error-message"`
}

// Agents implements [Service].
func (a *API) Agents(ctx context.Context) (agents []Agent, err error) {
	err = a.InPool(ctx, func(pool string) error {
		path, query := a.AgentList(pool)
		records, err := jsonapi.List[agentAttributes](ctx, a.Client, "agents", jsonapi.NewRequest("list_agents", path, query))
		for _, record := range records {
			agents = append(agents, a.agent(record.ID, record.Attributes))
		}
		return err
	})
	return agents, err
}

func (a *API) agent(id string, record agentAttributes) Agent {
	agent := Agent{ID: id, Name: record.Name}
	switch record.Status {
	case "idle":
		agent.Presence = runner.PresenceIdle
	case "busy":
		agent.Presence = runner.PresenceBusy
	case "unknown", "offline", "errored", "exited":
		agent.Presence, agent.Detail = runner.PresenceOffline, withReason("the agent's status is "+record.Status, record.Error)
	default:
		agent.Presence = runner.PresenceOnline
		a.Runs.Warner.Warn("an agent has an unknown status, and is taken to be alive", "status", transport.Clean(record.Status))
	}
	return agent
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + transport.Clean(reason)
}

// DeleteAgent implements [Service].
func (a *API) DeleteAgent(ctx context.Context, id string) error {
	return a.Client.Delete(ctx, "delete_agent", "agents", id)
}

type tokenAttributes struct {
	Description string `json:"description"`
	Token       string `json:"token,omitempty"`
	LastUsedAt  string `json:"last-used-at,omitempty"`
}

func newToken(record jsonapi.Resource[tokenAttributes]) Token {
	return Token{ID: record.ID, Description: record.Attributes.Description, Used: record.Attributes.LastUsedAt != ""}
}

func (a *API) tokensPath(pool string) string {
	return "agent-pools/" + url.PathEscape(pool) + "/" + a.TokenKind
}

// Tokens implements [Service].
func (a *API) Tokens(ctx context.Context) (tokens []Token, err error) {
	err = a.InPool(ctx, func(pool string) error {
		records, err := jsonapi.List[tokenAttributes](ctx, a.Client, a.TokenKind, jsonapi.NewRequest("list_tokens", a.tokensPath(pool), a.TokenOrder))
		for _, record := range records {
			tokens = append(tokens, newToken(record))
		}
		return err
	})
	return tokens, err
}

// Token implements [Service].
func (a *API) Token(ctx context.Context, id string) (Token, error) {
	r := jsonapi.NewRequest("read_token", a.TokenKind+"/"+url.PathEscape(id), nil)
	r.Expect = []int{http.StatusNotFound}
	record, err := jsonapi.Read[tokenAttributes](ctx, a.Client, a.TokenKind, r)
	if jsonapi.StatusOf(err) == http.StatusNotFound {
		return Token{}, nil
	}
	return newToken(record), err
}

// CreateToken implements [Service].
func (a *API) CreateToken(ctx context.Context, description string) (token Token, err error) {
	err = a.InPool(ctx, func(pool string) error {
		r := jsonapi.NewRequest("create_token", a.tokensPath(pool), nil)
		record, err := jsonapi.Create(ctx, a.Client, a.TokenKind, r, tokenAttributes{Description: description})
		token = Token{ID: record.ID, Secret: registration.NewSecret(record.Attributes.Token)}
		return err
	})
	return token, err
}

// DeleteToken implements [Service].
func (a *API) DeleteToken(ctx context.Context, id string) error {
	return a.Client.Delete(ctx, "delete_token", a.TokenKind, id)
}

// Outcome implements [Service]. Policy checks and the like have no result in their run.
func (a *API) Outcome(ctx context.Context, job runner.Job) (runner.Outcome, error) {
	unknown := runner.Outcome{Job: job, Result: runner.ResultUnknown}
	if job.Name != "plan" && job.Name != "apply" {
		return unknown, nil
	}
	r := jsonapi.NewRequest("read_run", "runs/"+url.PathEscape(job.RunID), url.Values{"include": {"workspace," + job.Name}})
	run, err := jsonapi.Read[RunAttributes](ctx, a.Client, "runs", r)
	if jsonapi.StatusOf(err) == http.StatusNotFound {
		return unknown, nil
	} else if err != nil {
		return runner.Outcome{}, err
	}
	return a.Runs.outcome(run, job)
}
