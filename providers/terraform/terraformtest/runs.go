package terraformtest

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

// Run describes a run. The zero value, but for its pool, plans and applies at once.
type Run struct {
	// AgentPool is the name of the pool that the workspace uses.
	AgentPool string
	// Workspace is made if need be, and takes its runs in turn. Empty means a new one.
	Workspace string
	// PlanOnly makes a speculative run, which waits for no other and has no apply.
	PlanOnly bool
	// NeedsApproval keeps the run in the status planned until [Server.Approve].
	NeedsApproval bool
	// Duration is how long the plan takes, and the apply.
	Duration time.Duration
	// Hold keeps each of the run's jobs going until [Server.Finish].
	Hold bool
	// FailPlan and FailApply make that job fail.
	FailPlan, FailApply bool
	// Output is what each job writes to its agent's log.
	Output []string
	// Status, if not empty, makes a run that stays in this status, known to the
	// service or not, and that gives no job to an agent.
	Status string
}

// RunState is what has become of a run.
type RunState struct {
	// Status is the API's word, such as plan_queued or applied.
	Status string
	// Jobs are the plan and the apply, once they are queued.
	Jobs []Job
}

// Job is a plan or an apply.
type Job struct {
	// Agent is the name of the agent that took the job.
	Agent string
	// The times are zero until they are reached.
	QueuedAt, StartedAt, EndedAt time.Time
}

// Queue creates a run, and returns its ID.
func (s *Server) Queue(run Run) string {
	var id string
	s.fake.WithPool(run.AgentPool, func(p *agentfake.Pool) {
		id = s.fake.Runs.Queue(p.ID, agentfake.RunSpec{
			Workspace: run.Workspace, PlanOnly: run.PlanOnly, NeedsApproval: run.NeedsApproval, Duration: run.Duration,
			Hold: run.Hold, FailPlan: run.FailPlan, FailApply: run.FailApply, Output: run.Output, Status: run.Status,
		}).ID
	})
	return id
}

// Approve lets a run apply, now or when it has planned.
func (s *Server) Approve(runID string) { s.fake.WithRun(runID, s.fake.Runs.Approve) }

// Finish ends the run's job in progress now, and any later one as soon as it begins,
// whatever its Hold and Duration.
func (s *Server) Finish(runID string) { s.fake.WithRun(runID, s.fake.Runs.Finish) }

// Cancel ends a run, unless it has ended.
func (s *Server) Cancel(runID string) { s.fake.WithRun(runID, s.fake.Runs.Cancel) }

// RunState returns what has become of a run.
func (s *Server) RunState(runID string) RunState {
	var state RunState
	s.fake.WithRun(runID, func(r *agentfake.Run) {
		state.Status = r.Status
		for _, job := range r.Jobs {
			state.Jobs = append(state.Jobs, Job{Agent: job.Agent, QueuedAt: job.QueuedAt, StartedAt: job.StartedAt, EndedAt: job.EndedAt})
		}
	})
	return state
}

// Notification returns the request with which the service would tell url that a
// run was created, signed with token. The server itself sends none.
func (s *Server) Notification(runID, url, token string) (*http.Request, error) {
	var payload agentfake.Object
	s.fake.WithRun(runID, func(r *agentfake.Run) {
		payload = agentfake.Object{
			"payload_version": 1, "notification_configuration_id": "nc-00000001",
			"run_id": r.ID, "run_created_at": s.fake.Time(r.CreatedAt),
			"workspace_id": r.Workspace.ID, "workspace_name": r.Workspace.Name, "organization_name": s.config.Organization,
			"notifications": []agentfake.Object{{"message": "Run Created", "trigger": "run:created", "run_status": "pending"}},
		}
	})
	body, err := json.Marshal(payload)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	signature := hmac.New(sha512.New, []byte(token))
	signature.Write(body)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-TFE-Notification-Signature", hex.EncodeToString(signature.Sum(nil)))
	return req, nil
}
