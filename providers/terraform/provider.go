package terraform

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const defaultImage = "hashicorp/tfc-agent:1.28"

// AgentPoolConfig configures a [Provider].
type AgentPoolConfig struct {
	// Name is the agent pool's name, or its ID. It is required.
	Name string
	// Create makes the agent pool, open to all workspaces, if it does not exist.
	// It is never deleted.
	Create bool
	// SharedToken gives all agents one token. By default each has its own, which is
	// deleted when it has exited.
	SharedToken bool
	// RotateAfter is the age at which a shared token is replaced. Zero means only at
	// a restart and by [Provider.Rotate].
	RotateAfter time.Duration
}

// Provider is the [runner.Provider] of one agent pool. Its agents serve one job
// each, unless the pool is Reusable. A plan and its apply are two jobs.
type Provider struct{ core *agentpool.Provider }

// NewAgentPool returns the Provider of an agent pool, or every mistake in config. It does no I/O.
func (c *Client) NewAgentPool(config AgentPoolConfig) (*Provider, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := newService(c, config)
	core := agentpool.New(agentpool.Config{
		Service: s,
		Info: runner.ProviderInfo{
			Kind:     "terraform",
			Location: c.url.String() + "/" + c.config.Organization + "/" + config.Name,
			Revision: "shared=" + strconv.FormatBool(config.SharedToken),
			Runner: runner.Template{
				Image: defaultImage, HostCommand: []string{"tfc-agent"}, Network: c.config.Network,
				// An update would be downloaded at every start, and the tag would pin nothing.
				Env: map[string]string{"TFC_ADDRESS": c.url.String(), "TFC_AGENT_AUTO_UPDATE": "disabled"},
			},
			Checker: s, Meter: c.meter,
		},
		Template:    agentTemplate,
		SharedToken: config.SharedToken, RotateAfter: config.RotateAfter,
		BusyInterval: c.config.PollInterval, IdleInterval: c.config.IdlePollInterval,
		JobOf: jobOf, Ready: readyLine, Debug: debugLine, Rules: startRules, Logger: c.config.Logger,
	})
	s.wake = core.Wake
	return &Provider{core: core}, nil
}

func (c AgentPoolConfig) validate() error {
	var mistakes fields.List
	switch {
	case c.Name == "":
		mistakes.Addf("Name", "is required: give the agent pool's name or ID")
	case strings.Contains(c.Name, ","):
		mistakes.Addf("Name", "holds a comma, which the run list cannot filter by: give one agent pool, and rename it if need be")
	case c.Create && !identifier.MatchString(c.Name):
		mistakes.Addf("Name", "must be of letters, digits, - and _ for the agent pool to be created")
	case c.Create && strings.HasPrefix(c.Name, "apool-"):
		mistakes.Addf("Create", "needs the agent pool's name, not an ID")
	}
	agentpool.CheckRotation(&mistakes, c.SharedToken, c.RotateAfter)
	return mistakes.Err()
}

func agentTemplate(req runner.RegisterRequest, token registration.Secret) runner.Template {
	return runner.Template{
		Env:     map[string]string{"TFC_AGENT_NAME": req.Name, "TFC_AGENT_SINGLE": strconv.FormatBool(!req.Reusable)},
		Secrets: map[string]registration.Secret{"TFC_AGENT_TOKEN": token},
	}
}

// Rotate asks for the shared token to be replaced, and does not wait. Agents move
// to the new one as they come free, and the old one is deleted after the last of
// them. With a token for each agent, it does nothing.
func (p *Provider) Rotate() { p.core.Rotate() }

// Describe implements [runner.Provider].
func (p *Provider) Describe() runner.ProviderInfo { return p.core.Describe() }

// Demand counts the runs that need an agent, less other people's idle agents.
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
