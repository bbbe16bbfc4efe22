package terraform

import (
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
)

const (
	needsNone  = agentpool.NeedsNone
	needsAgent = agentpool.NeedsAgent
	holdsAgent = agentpool.HoldsAgent
)

var needs = agentpool.Needs{
	"fetching": needsAgent, "fetching_completed": needsAgent, "pre_plan_running": needsAgent, "pre_plan_completed": needsAgent,
	"queuing": needsAgent, "plan_queued": needsAgent,
	"confirmed": needsAgent, "pre_apply_running": needsAgent, "pre_apply_completed": needsAgent,
	"queuing_apply": needsAgent, "apply_queued": needsAgent,

	"planning": holdsAgent, "post_plan_running": holdsAgent, "cost_estimating": holdsAgent, "policy_checking": holdsAgent,
	"applying": holdsAgent, "post_apply_running": holdsAgent, "post_apply_completed": holdsAgent,
	"assessing": holdsAgent,

	// Behind another run, or a lock.
	"pending": needsNone,
	// These can wait for a person for ever.
	"planned": needsNone, "cost_estimated": needsNone, "policy_checked": needsNone, "policy_override": needsNone,
	"post_plan_completed": needsNone, "post_plan_awaiting_decision": needsNone, "planned_and_saved": needsNone,
	"pre_plan_awaiting_decision": needsNone, "tf_policy_checked": needsNone, "tf_policy_override": needsNone,
	// Final.
	"applied": needsNone, "planned_and_finished": needsNone, "policy_soft_failed": needsNone, "discarded": needsNone,
	"errored": needsNone, "canceled": needsNone, "force_canceled": needsNone, "assessed": needsNone,
}

// filterStatuses are those that count, but for one that the run list's filter may refuse.
func filterStatuses() string {
	return strings.Join(slices.DeleteFunc(needs.Counted(), func(status string) bool { return status == "assessing" }), ",")
}

// oldStatuses are those that count and that every Enterprise release knows.
const oldStatuses = "plan_queued,planning,cost_estimating,policy_checking,confirmed,apply_queued,applying"
