package terraformtest

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/internal/agentpool/standin"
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
	// Hold keeps each of the run's jobs going until [Server.Release].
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

type workspace struct {
	id, name, pool string
	// line holds the ordinary runs that have not ended. The first is the current run.
	line    []*run
	current *run
}

type run struct {
	Run
	id, status string
	workspace  *workspace
	createdAt  time.Time
	jobs       []*agentfake.Job
}

var stages = [...]struct{ name, queued, running string }{{"plan", "plan_queued", "planning"}, {"apply", "apply_queued", "applying"}}

func (r *run) final() bool { return slices.Contains(finalStatuses, r.status) }

// Queue creates a run, and returns its ID.
func (s *Server) Queue(spec Run) string {
	defer s.world.Lock()()
	r := &run{Run: spec, id: s.world.NewID("run"), status: cmp.Or(spec.Status, "pending"), createdAt: time.Now()}
	r.workspace = s.workspaceFor(cmp.Or(spec.Workspace, "for-"+r.id), s.mustPool(spec.AgentPool))
	s.runs, s.runsByID[r.id] = append(s.runs, r), r
	switch {
	case spec.Status != "":
		if r.workspace.current == nil && !spec.PlanOnly {
			r.workspace.current = r
		}
		if r.final() {
			s.stats.RunsEnded++
		}
	case spec.PlanOnly:
		s.queueJob(r)
	default:
		r.workspace.line = append(r.workspace.line, r)
		s.advance(r.workspace)
	}
	return r.id
}

func (s *Server) workspaceFor(name string, p *pool) *workspace {
	if s.named[name] == nil {
		s.named[name] = &workspace{id: s.world.NewID("ws"), name: name}
		s.workspaces = append(s.workspaces, s.named[name])
	}
	s.named[name].pool = p.id
	return s.named[name]
}

// advance starts the first run in a workspace's line, if it is pending.
func (s *Server) advance(ws *workspace) {
	if len(ws.line) > 0 && ws.line[0].status == "pending" {
		ws.current = ws.line[0]
		s.queueJob(ws.current)
	}
}

// queueJob queues r's next stage.
func (s *Server) queueJob(r *run) {
	stage, isPlan := stages[len(r.jobs)], len(r.jobs) == 0
	job := &agentfake.Job{
		Job: standin.Job{
			Run: r.id, Stage: stage.name, Workspace: r.workspace.name, Output: r.Output,
			Fail: isPlan && r.FailPlan || !isPlan && r.FailApply,
		},
		Pool: r.workspace.pool, Duration: r.Duration, Held: r.Hold,
	}
	job.Changed = func() {
		switch {
		case job.Result == 0:
			r.status = stage.running
		case job.Result == agentfake.Lost:
			s.stats.RunsLost++
			s.end(r, "errored")
		case job.Result == agentfake.Failed:
			s.end(r, "errored")
		case job.Result == agentfake.Cancelled:
			s.end(r, "canceled")
		case !isPlan:
			s.end(r, "applied")
		case r.PlanOnly:
			s.end(r, "planned_and_finished")
		case r.NeedsApproval:
			r.status = "planned"
		default:
			s.queueJob(r)
		}
	}
	r.status, r.jobs = stage.queued, append(r.jobs, job)
	s.world.Enqueue(job)
}

func (s *Server) end(r *run, status string) {
	r.status = status
	s.stats.RunsEnded++
	r.workspace.line = slices.DeleteFunc(r.workspace.line, func(other *run) bool { return other == r })
	s.advance(r.workspace)
}

func (s *Server) mustRun(id string) *run {
	if s.runsByID[id] == nil {
		panic("terraformtest: no run has the ID " + id)
	}
	return s.runsByID[id]
}

// Approve lets a run apply, now or when it has planned.
func (s *Server) Approve(runID string) {
	defer s.world.Lock()()
	r := s.mustRun(runID)
	if r.NeedsApproval = false; r.status == "planned" && len(r.jobs) == 1 {
		s.queueJob(r)
	}
}

// Release undoes [Run.Hold], for the job in progress and any later one.
func (s *Server) Release(runID string) {
	defer s.world.Lock()()
	r := s.mustRun(runID)
	r.Hold = false
	for _, job := range r.jobs {
		s.world.Release(job)
	}
}

// Cancel ends a run, unless it has ended.
func (s *Server) Cancel(runID string) {
	defer s.world.Lock()()
	switch r := s.mustRun(runID); {
	case len(r.jobs) > 0 && r.jobs[len(r.jobs)-1].Result == 0:
		s.world.Cancel(r.jobs[len(r.jobs)-1])
	case !r.final():
		s.end(r, "canceled")
	}
}

// RunState returns what has become of a run.
func (s *Server) RunState(runID string) RunState {
	defer s.world.Lock()()
	r := s.mustRun(runID)
	state := RunState{Status: r.status}
	for _, job := range r.jobs {
		state.Jobs = append(state.Jobs, Job{Agent: job.Agent, QueuedAt: job.QueuedAt, StartedAt: job.StartedAt, EndedAt: job.EndedAt})
	}
	return state
}

// Notification returns the request with which the service would tell url that a
// run was created, signed with token. The server itself sends none.
func (s *Server) Notification(runID, url, token string) (*http.Request, error) {
	defer s.world.Lock()()
	r := s.mustRun(runID)
	body, err := json.Marshal(agentfake.Object{
		"payload_version": 1, "notification_configuration_id": "nc-00000001",
		"run_id": r.id, "run_created_at": agentfake.Time(r.createdAt),
		"workspace_id": r.workspace.id, "workspace_name": r.workspace.name, "organization_name": s.config.Organization,
		"notifications": []agentfake.Object{{"message": "Run Created", "trigger": "run:created", "run_status": "pending"}},
	})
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
