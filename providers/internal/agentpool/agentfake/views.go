package agentfake

import "slices"

// The vendors' fakes document these types and methods, and convert them to their own.

// TokenView is an agent token.
type TokenView struct {
	ID, Description, Secret string
	Used                    bool
}

// AgentView is an agent's record.
type AgentView struct{ ID, Name, Status, Token string }

// Record is what a Server has seen, and what it holds now.
type Record struct {
	Runs, RunsEnded, RunsLost, Tokens, Agents, RateLimited int
	Calls                                                  map[string]int
}

func viewToken(t *Token) TokenView {
	return TokenView{ID: t.ID, Description: t.Description, Secret: t.Secret, Used: !t.LastUsedAt.IsZero()}
}

// AddAgentPool makes an agent pool, and returns its ID.
func (s *Server) AddAgentPool(name string) string {
	defer s.World.Lock()()
	return s.AddPool(name, nil).ID
}

// AgentPools returns the names of the agent pools.
func (s *Server) AgentPools() []string {
	defer s.World.Lock()()
	return Map(s.Pools, func(p *Pool) string { return p.Name })
}

// DeleteAgentPool deletes an agent pool, with its tokens and agents.
func (s *Server) DeleteAgentPool(name string) {
	s.WithPool(name, func(gone *Pool) {
		s.Pools = slices.DeleteFunc(s.Pools, func(p *Pool) bool { return p == gone })
		s.World.EmptyPool(gone.ID)
	})
}

// AddAgentToken makes an agent token.
func (s *Server) AddAgentToken(pool, description string) (token TokenView) {
	s.WithPool(pool, func(p *Pool) { token = viewToken(s.World.AddToken(p.ID, description)) })
	return token
}

// DeleteAgentToken deletes an agent token if it exists.
func (s *Server) DeleteAgentToken(id string) {
	defer s.World.Lock()()
	if token := s.World.Token(id); token != nil {
		s.World.DeleteToken(token)
	}
}

// AgentTokens returns a pool's tokens.
func (s *Server) AgentTokens(pool string) (tokens []TokenView) {
	s.WithPool(pool, func(p *Pool) { tokens = Map(s.World.Tokens(p.ID), viewToken) })
	return tokens
}

// Agents returns a pool's agents as they are, whatever the API says.
func (s *Server) Agents(pool string) (agents []AgentView) {
	s.WithPool(pool, func(p *Pool) {
		for _, a := range s.World.Agents(p.ID) {
			agents = append(agents, AgentView{ID: a.ID, Name: a.Name, Status: s.config.AgentStatuses[a.State], Token: a.Token})
		}
	})
	return agents
}

// Record returns the record so far.
func (s *Server) Record() Record {
	defer s.World.Lock()()
	return Record{
		Runs: len(s.Runs.All), RunsEnded: s.Runs.Ended, RunsLost: s.Runs.Lost,
		Tokens: len(s.World.Tokens("")), Agents: len(s.World.Agents("")), RateLimited: s.RateLimited, Calls: s.Faults.Calls(),
	}
}
