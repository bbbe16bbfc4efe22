package terraformtest

import "github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"

// AddAgentPool makes an agent pool, and returns its ID.
func (s *Server) AddAgentPool(name string) string { return s.fake.AddAgentPool(name) }

// AgentPools returns the names of the agent pools, oldest first.
func (s *Server) AgentPools() []string { return s.fake.AgentPools() }

// RenameAgentPool gives an agent pool another name.
func (s *Server) RenameAgentPool(name, newName string) {
	s.fake.WithPool(name, func(p *agentfake.Pool) { p.Name = newName })
}

// DeleteAgentPool deletes an agent pool, with its tokens and agents.
func (s *Server) DeleteAgentPool(name string) { s.fake.DeleteAgentPool(name) }

// AgentToken is the credential with which an agent joins its pool.
type AgentToken struct {
	ID, Description, Secret string
	// Used says that an agent has presented the token.
	Used bool
}

// AddAgentToken makes an agent token, as a person would.
func (s *Server) AddAgentToken(agentPool, description string) AgentToken {
	return AgentToken(s.fake.AddAgentToken(agentPool, description))
}

// DeleteAgentToken deletes an agent token if it exists, which kills its agents' jobs.
func (s *Server) DeleteAgentToken(id string) { s.fake.DeleteAgentToken(id) }

// AgentTokens returns the tokens of an agent pool, oldest first.
func (s *Server) AgentTokens(agentPool string) []AgentToken {
	return agentfake.Map(s.fake.AgentTokens(agentPool), func(t agentfake.TokenView) AgentToken { return AgentToken(t) })
}

// Agent is an agent's record.
type Agent struct {
	ID, Name string
	// Status is idle, busy, unknown, errored or exited.
	Status string
	// Token is the ID of the agent's token, which the API does not show.
	Token string
}

// Agents returns the records of an agent pool's agents, oldest first.
func (s *Server) Agents(agentPool string) []Agent {
	return agentfake.Map(s.fake.Agents(agentPool), func(a agentfake.AgentView) Agent { return Agent(a) })
}
