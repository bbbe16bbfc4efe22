package scalr

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/runner"
)

// AgentPoolConfig configures a [Provider].
type AgentPoolConfig struct {
	// Name is the agent pool's name, or its ID. It is required.
	Name string
	// Create makes the agent pool, shared with all environments, if it does not
	// exist. It is never changed or deleted.
	Create bool
	// SharedToken gives all agents one token. By default each has its own, which is
	// deleted when it has exited.
	SharedToken bool
	// RotateAfter is the age at which a shared token is replaced. Zero means only at
	// a restart and by [Provider.Rotate].
	RotateAfter time.Duration
}

// Provider is the [runner.Provider] of one agent pool. Its agents serve one task
// each, unless the pool is Reusable. A plan, a policy check and an apply are each a task.
type Provider struct {
	core    *agentpool.Provider
	service *service
}

// NewAgentPool returns the Provider of an agent pool, or every mistake in config. It does no I/O.
func (c *Client) NewAgentPool(config AgentPoolConfig) (*Provider, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := newService(c, config)
	core := agentpool.New(agentpool.Config{
		Service: s,
		Info: runner.ProviderInfo{
			Kind:     "scalr",
			Location: c.url.String() + "/" + config.Name,
			Revision: "shared=" + strconv.FormatBool(config.SharedToken),
			Runner:   c.defaultTemplate(), LongestJob: longestJob,
			Checker: s, Meter: c.meter,
		},
		Template:    agentTemplate,
		IgnoresTask: earlyImage.MatchString,
		SharedToken: config.SharedToken, RotateAfter: config.RotateAfter,
		BusyInterval: c.config.PollInterval, IdleInterval: c.config.IdlePollInterval,
		JobOf: jobOf, Ready: readyLine, Debug: debugLine, Rules: startRules, Logger: c.config.Logger,
	})
	return &Provider{core: core, service: s}, nil
}

func (c AgentPoolConfig) validate() error {
	var mistakes fields.List
	switch {
	case c.Name == "":
		mistakes.Addf("Name", "is required: give the agent pool's name or ID")
	case strings.TrimSpace(c.Name) != c.Name:
		mistakes.Addf("Name", "begins or ends with a space: remove it")
	case c.Create && strings.HasPrefix(c.Name, "apool-"):
		mistakes.Addf("Create", "needs the agent pool's name, not an ID")
	}
	agentpool.CheckRotation(&mistakes, c.SharedToken, c.RotateAfter)
	return mistakes.Err()
}

// Rotate asks for the shared token to be replaced, and does not wait. Agents move
// to the new one as they come free, and the old one is deleted after the last of
// them. With a token for each agent, it does nothing.
func (p *Provider) Rotate() { p.core.Rotate() }

// Describe implements [runner.Provider].
func (p *Provider) Describe() runner.ProviderInfo { return p.core.Describe() }

// Demand lists the tasks that webhooks brought, and counts the other runs that need
// an agent, less other people's idle agents.
func (p *Provider) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	return p.core.Demand(ctx, owner)
}

// List returns owner's agents, and as pending its tokens that have none.
func (p *Provider) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	return p.core.List(ctx, owner)
}

// Lookup implements [runner.Provider].
func (p *Provider) Lookup(ctx context.Context, r runner.Runner) (runner.Registration, error) {
	return p.core.Lookup(ctx, r)
}

// Register makes an agent's token, or hands out the shared one.
func (p *Provider) Register(ctx context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	return p.core.Register(ctx, req)
}

// Retire answers [runner.RetireStopFirst] until r has ended, and then deletes its
// token and its record.
func (p *Provider) Retire(ctx context.Context, r runner.Runner) (runner.Retirement, error) {
	return p.core.Retire(ctx, r)
}
