package scalrtest

import (
	"slices"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

type pool struct {
	id, name       string
	shared, forVCS bool
	// webhook is nil unless the pool is serverless.
	webhook *webhook
}

// AddAgentPool makes an agent pool, and returns its ID. A name may be taken
// already, as it can be in another environment; it then stands for the older pool.
func (s *Server) AddAgentPool(name string) string {
	defer s.world.Lock()()
	return s.addPool(name).id
}

func (s *Server) addPool(name string) *pool {
	p := &pool{id: s.world.NewID("apool"), name: name, shared: true}
	s.pools = append(s.pools, p)
	return p
}

// AgentPools returns the names of the agent pools, oldest first.
func (s *Server) AgentPools() []string {
	defer s.world.Lock()()
	var names []string
	for _, p := range s.pools {
		names = append(names, p.name)
	}
	return names
}

// DeleteAgentPool deletes an agent pool, with its tokens and agents.
func (s *Server) DeleteAgentPool(name string) {
	defer s.world.Lock()()
	gone := s.mustPool(name)
	s.pools = slices.DeleteFunc(s.pools, func(p *pool) bool { return p == gone })
	s.world.EmptyPool(gone.id)
}

func (s *Server) pool(id string) *pool {
	return agentfake.Find(s.pools, func(p *pool) bool { return p.id == id })
}

func (s *Server) poolNamed(name string) *pool {
	return agentfake.Find(s.pools, func(p *pool) bool { return p.name == name })
}

func (s *Server) mustPool(name string) *pool {
	p := s.poolNamed(name)
	if p == nil {
		panic("scalrtest: no agent pool is named " + name)
	}
	return p
}

// AgentToken is the credential with which an agent joins its pool.
type AgentToken struct {
	ID, Description, Secret string
	// Used says that an agent has presented the token.
	Used bool
}

func viewToken(t *agentfake.Token) AgentToken {
	return AgentToken{ID: t.ID, Description: t.Description, Secret: t.Secret, Used: !t.LastUsedAt.IsZero()}
}

// AddAgentToken makes an agent token, as a person would.
func (s *Server) AddAgentToken(agentPool, description string) AgentToken {
	defer s.world.Lock()()
	return viewToken(s.world.AddToken(s.mustPool(agentPool).id, description))
}

// DeleteAgentToken deletes an agent token if it exists, which kills its agents' tasks.
func (s *Server) DeleteAgentToken(id string) {
	defer s.world.Lock()()
	if token := s.world.Token(id); token != nil {
		s.world.DeleteToken(token)
	}
}

// AgentTokens returns the tokens of an agent pool, oldest first.
func (s *Server) AgentTokens(agentPool string) []AgentToken {
	defer s.world.Lock()()
	var tokens []AgentToken
	for _, token := range s.world.Tokens(s.mustPool(agentPool).id) {
		tokens = append(tokens, viewToken(token))
	}
	return tokens
}

// Agent is an agent's record.
type Agent struct {
	ID, Name string
	// Status is idle, busy or offline. An agent that leaves its pool has no record.
	Status string
	// Token is the ID of the agent's token, which the API does not show.
	Token string
}

func agentStatus(a *agentfake.Agent) string {
	return [...]string{"idle", "busy", "offline", "offline", "offline"}[a.State]
}

// Agents returns the records of an agent pool's agents, oldest first.
func (s *Server) Agents(agentPool string) []Agent {
	defer s.world.Lock()()
	var agents []Agent
	for _, a := range s.world.Agents(s.mustPool(agentPool).id) {
		agents = append(agents, Agent{ID: a.ID, Name: a.Name, Status: agentStatus(a), Token: a.Token})
	}
	return agents
}
