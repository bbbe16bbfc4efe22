package scalr

import "github.com/runnerkit/runnerkit/providers/internal/agentpool"

const (
	needsNone  = agentpool.NeedsNone
	needsAgent = agentpool.NeedsAgent
	holdsAgent = agentpool.HoldsAgent
)

var needs = agentpool.Needs{
	"pre_plan_queued": needsAgent, "plan_queued": needsAgent,
	"confirmed": needsAgent, "pre_apply_queued": needsAgent, "apply_queued": needsAgent,

	"pre_plan_running": holdsAgent, "planning": holdsAgent, "post_plan_running": holdsAgent,
	"cost_estimating": holdsAgent, "policy_checking": holdsAgent,
	"pre_apply_running": holdsAgent, "applying": holdsAgent, "post_apply_running": holdsAgent,
	// A hook has ended, and its agent goes on with the task.
	"pre_plan_finished": holdsAgent, "post_plan_finished": holdsAgent, "pre_apply_finished": holdsAgent,

	// Behind another run.
	"pending": needsNone,
	// These can wait for a person for ever.
	"planned": needsNone, "cost_estimated": needsNone, "policy_checked": needsNone, "policy_override": needsNone,
	"planned_and_saved": needsNone,
	// Final.
	"applied": needsNone, "post_apply_finished": needsNone, "planned_and_finished": needsNone,
	"errored": needsNone, "discarded": needsNone, "canceled": needsNone,
}
