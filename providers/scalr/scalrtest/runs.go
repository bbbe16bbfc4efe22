package scalrtest

import (
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

// Run describes a run. The zero value, but for its pool, plans and applies at once.
type Run struct {
	// AgentPool is the name of the pool that serves the run, and Link says why it does.
	AgentPool string
	Link      Link
	// Workspace is made if need be, and takes its runs in turn. Empty means a new one.
	Workspace string
	// PlanOnly makes a dry run, which waits for no other and has no apply.
	PlanOnly bool
	// NeedsApproval keeps the run in the status planned until [Server.Approve].
	NeedsApproval bool
	// Duration is how long the plan takes, and the apply.
	Duration time.Duration
	// Hold keeps each of the run's tasks going until [Server.Finish].
	Hold bool
	// FailPlan and FailApply make that task fail.
	FailPlan, FailApply bool
	// Output is what each task writes to its agent's log, as it is.
	Output []string
	// Status, if not empty, makes a run that stays in this status, known to the
	// service or not, and that gives no task to an agent.
	Status string
}

// Link is the way in which a workspace comes to use an agent pool.
type Link int

// The links, in their order of precedence.
const (
	// ByWorkspace names the pool in the workspace. Its environment's default is the
	// account's oldest pool, which must not win.
	ByWorkspace Link = iota
	// ByEnvironment makes the pool the default of the workspace's environment.
	ByEnvironment
	// ByAccount makes the pool the account's default, from now on. Use it for one pool only.
	ByAccount
)

// RunState is what has become of a run.
type RunState struct {
	// Status is the API's word, such as plan_queued or applied.
	Status string
	// Jobs are the plan and the apply, once they are queued.
	Jobs []Job
}

// Job is the agent task of a plan or an apply.
type Job struct {
	// Task is the task's ID, and Agent the name of the agent that took it.
	Task, Agent string
	// The times are zero until they are reached.
	QueuedAt, StartedAt, EndedAt time.Time
}

// Queue creates a run, and returns its ID.
func (s *Server) Queue(run Run) string {
	var id string
	s.fake.WithPool(run.AgentPool, func(p *agentfake.Pool) {
		if run.Link == ByAccount {
			s.defaultPool = p.ID
		}
		r := s.fake.Runs.Queue(p.ID, agentfake.RunSpec{
			Workspace: run.Workspace, PlanOnly: run.PlanOnly, NeedsApproval: run.NeedsApproval, Duration: run.Duration,
			Hold: run.Hold, FailPlan: run.FailPlan, FailApply: run.FailApply, Output: run.Output, Status: run.Status,
		})
		id, s.links[r.Workspace] = r.ID, run.Link
	})
	return id
}

// Approve lets a run apply, now or when it has planned.
func (s *Server) Approve(runID string) { s.fake.WithRun(runID, s.fake.Runs.Approve) }

// Finish ends the run's task in progress now, and any later one as soon as it begins,
// whatever its Hold and Duration.
func (s *Server) Finish(runID string) { s.fake.WithRun(runID, s.fake.Runs.Finish) }

// Cancel ends a run, unless it has ended. No webhook hears of it.
func (s *Server) Cancel(runID string) { s.fake.WithRun(runID, s.fake.Runs.Cancel) }

// RunState returns what has become of a run.
func (s *Server) RunState(runID string) RunState {
	var state RunState
	s.fake.WithRun(runID, func(r *agentfake.Run) {
		state.Status = r.Status
		for _, job := range r.Jobs {
			state.Jobs = append(state.Jobs, Job{Task: job.Task, Agent: job.Agent, QueuedAt: job.QueuedAt, StartedAt: job.StartedAt, EndedAt: job.EndedAt})
		}
	})
	return state
}
