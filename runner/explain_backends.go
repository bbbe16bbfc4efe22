package runner

import (
	"fmt"
	"strings"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// titleOf names r's backend for people, if it is known.
func (s *settings) titleOf(r *plan.Runner) string {
	if b := s.backend(r.Backend); b != nil && r.Placed {
		return b.title()
	}
	return ""
}

// explainPlacement says why r is on no earlier backend, or has the last good settings.
func explainPlacement(r *plan.Runner, s *settings) string {
	var reasons []string
	if r.RolledBack && len(r.Skipped) > 0 {
		reasons = append(reasons, "it has the last good settings")
	}
	for _, skipped := range r.Skipped {
		if b := s.backend(skipped.Backend); b != nil && b.name != "" {
			reasons = append(reasons, fmt.Sprintf("backend %s %v", b.name, skipped.Obstacle))
		}
	}
	return strings.Join(reasons, "; ")
}

// describeBackends returns nil for a pool that has just its one backend.
func (rp *reporter) describeBackends(s *settings) (all []BackendStatus) {
	if len(s.backends) == 1 && s.backends[0].name == "" {
		return nil
	}
	for b := range rp.planner.Backends() {
		settings := s.backend(b.Name)
		status := BackendStatus{Name: settings.title(), Kind: settings.info.Kind, Runners: b.Runners, Max: b.Max}
		switch b.Obstacle {
		case plan.ObstacleDown:
			status.Problem = diagnoseDown(&b)
		case plan.ObstacleFailing:
			status.Problem = rp.failedStarts[b.Name].clone()
		}
		if b.Removed {
			status.Reason = "it was taken out of the list, and is drained"
		} else if b.Obstacle != plan.NoObstacle {
			status.Reason = "it " + b.Obstacle.String()
		}
		all = append(all, status)
	}
	return all
}

func diagnoseDown(b *plan.BackendSummary) *Diagnosis {
	d := diagnosisOf(b.Fault)
	if d == nil {
		d = &Diagnosis{Cause: CauseUnreachable, Message: "it does not answer", Hint: CauseUnreachable.hint()}
	}
	d.Message = strings.TrimSuffix("backend "+b.Name, " ") + " cannot be reached: " + d.Message
	return d
}

// detour says where a pool that has a fault makes its runners instead, if anywhere.
func (e *explanation) detour() string {
	switch {
	case e.Serving == nil:
		return ""
	case e.Serving.RolledBack:
		return "; new runners get the last good settings, until one with the new ones starts"
	case len(e.settings.backends) > 1 && (e.AnyDown || e.FailedStarts > 0):
		return "; new runners go to backend " + e.settings.backend(e.Serving.Backend).title()
	default:
		return ""
	}
}
