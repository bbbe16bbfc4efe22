package agentfake

import "time"

// Lies are as in the vendors' fakes.
type Lies struct {
	EmptyAgentList bool
	OmitAgent      string
	BusyAsIdle     bool
	Skew           time.Duration
}

// SetLies replaces the lies that the API tells.
func (s *Server) SetLies(lies Lies) {
	defer s.World.Lock()()
	s.lies = lies
}

// ListedAgents returns the agents that the API lists for a pool, or for all. The caller holds the lock.
func (s *Server) ListedAgents(pool string) []*Agent {
	return Filter(s.World.Agents(pool), func(a *Agent) bool {
		return !s.lies.EmptyAgentList && (s.lies.OmitAgent == "" || a.Name != s.lies.OmitAgent)
	})
}

// ShownStatus returns the status that the API gives a. The caller holds the lock.
func (s *Server) ShownStatus(a *Agent) string {
	if s.lies.BusyAsIdle && a.State == Busy {
		return s.config.AgentStatuses[Idle]
	}
	return s.config.AgentStatuses[a.State]
}

// ShownTime returns t by the service's clock. The caller holds the lock.
func (s *Server) ShownTime(t time.Time) time.Time { return t.Add(s.lies.Skew).UTC() }

// Time returns t as an attribute, which is null for a zero t. The caller holds the lock.
func (s *Server) Time(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return s.ShownTime(t).Format("2006-01-02T15:04:05.000Z")
}
