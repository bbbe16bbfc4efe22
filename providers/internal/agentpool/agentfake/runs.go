package agentfake

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/standin"
)

// Runs moves runs through the statuses that both services have. Hold the lock of
// its [World] to use it.
type Runs struct {
	// All and Workspaces are oldest first.
	All        []*Run
	Workspaces []*Workspace
	// Ended counts the runs in a final status, and Lost those that lost their agent.
	Ended, Lost int
	// Queued, if not nil, is called with each job before an agent can take it.
	Queued func(*Run, *Job)

	world *World
	final []string
	byID  map[string]*Run
	named map[string]*Workspace
}

// RunSpec describes a run. The fields are as in the vendors' fakes.
type RunSpec struct {
	Workspace               string
	PlanOnly, NeedsApproval bool
	Duration                time.Duration
	Hold                    bool
	FailPlan, FailApply     bool
	Output                  []string
	Status                  string
}

// Run is a plan and its apply.
type Run struct {
	Spec       RunSpec
	ID, Status string
	Workspace  *Workspace
	CreatedAt  time.Time
	// Jobs are the plan and the apply, once they are queued.
	Jobs []*Job
	// Final says that the status will not change.
	Final bool
}

// Workspace takes its ordinary runs in turn.
type Workspace struct {
	ID, Name, Pool string
	// Current is the ordinary run that began last, or nil.
	Current *Run
	// line holds the ordinary runs that have not ended.
	line []*Run
}

// Stage names one of a run's jobs.
type Stage struct {
	// Name is that of the run's relationship, and Type that of its resource.
	Name, Type string
	running    string
}

// Stages returns the plan and the apply.
func Stages() [2]Stage {
	return [2]Stage{{"plan", "plans", "planning"}, {"apply", "applies", "applying"}}
}

// NewRuns returns an empty Runs. final lists the service's final statuses.
func NewRuns(world *World, final []string) *Runs {
	return &Runs{world: world, final: final, byID: map[string]*Run{}, named: map[string]*Workspace{}}
}

// Queue creates a run, and gives its workspace the pool with this ID.
func (rs *Runs) Queue(pool string, spec RunSpec) *Run {
	r := &Run{Spec: spec, ID: rs.world.NewID("run"), Status: cmp.Or(spec.Status, "pending"), CreatedAt: time.Now()}
	name := cmp.Or(spec.Workspace, "for-"+r.ID)
	if rs.named[name] == nil {
		rs.named[name] = &Workspace{ID: rs.world.NewID("ws"), Name: name}
		rs.Workspaces = append(rs.Workspaces, rs.named[name])
	}
	r.Workspace = rs.named[name]
	r.Workspace.Pool = pool
	rs.All, rs.byID[r.ID] = append(rs.All, r), r
	switch {
	case spec.Status != "":
		if r.Workspace.Current == nil && !spec.PlanOnly {
			r.Workspace.Current = r
		}
		if slices.Contains(rs.final, r.Status) {
			rs.end(r, r.Status)
		}
	case spec.PlanOnly:
		rs.queueJob(r)
	default:
		r.Workspace.line = append(r.Workspace.line, r)
		rs.advance(r.Workspace)
	}
	return r
}

// Run returns the run with this ID, or nil.
func (rs *Runs) Run(id string) *Run { return rs.byID[id] }

// advance starts the first run in a workspace's line, if it is pending.
func (rs *Runs) advance(ws *Workspace) {
	if len(ws.line) > 0 && ws.line[0].Status == "pending" {
		ws.Current = ws.line[0]
		rs.queueJob(ws.Current)
	}
}

// queueJob queues r's next stage.
func (rs *Runs) queueJob(r *Run) {
	stage, isPlan := Stages()[len(r.Jobs)], len(r.Jobs) == 0
	job := &Job{
		Job: standin.Job{
			Run: r.ID, Stage: stage.Name, Workspace: r.Workspace.Name, Output: r.Spec.Output,
			Fail: isPlan && r.Spec.FailPlan || !isPlan && r.Spec.FailApply,
		},
		Pool: r.Workspace.Pool, Duration: r.Spec.Duration, Held: r.Spec.Hold,
	}
	job.Changed = func() {
		switch {
		case job.Result == 0:
			r.Status = stage.running
		case job.Result == Lost:
			rs.Lost++
			rs.end(r, "errored")
		case job.Result == Failed:
			rs.end(r, "errored")
		case job.Result == Cancelled:
			rs.end(r, "canceled")
		case !isPlan:
			rs.end(r, "applied")
		case r.Spec.PlanOnly:
			rs.end(r, "planned_and_finished")
		case r.Spec.NeedsApproval:
			r.Status = "planned"
		default:
			rs.queueJob(r)
		}
	}
	r.Status, r.Jobs = stage.Name+"_queued", append(r.Jobs, job)
	if rs.Queued != nil {
		rs.Queued(r, job)
	}
	rs.world.Enqueue(job)
}

func (rs *Runs) end(r *Run, status string) {
	r.Status, r.Final = status, true
	rs.Ended++
	r.Workspace.line = slices.DeleteFunc(r.Workspace.line, func(other *Run) bool { return other == r })
	rs.advance(r.Workspace)
}

// Approve lets r apply, now or when it has planned.
func (rs *Runs) Approve(r *Run) {
	if r.Spec.NeedsApproval = false; r.Status == "planned" && len(r.Jobs) == 1 {
		rs.queueJob(r)
	}
}

// Finish ends the job in progress now, and any later one as soon as it begins.
func (rs *Runs) Finish(r *Run) {
	r.Spec.Hold, r.Spec.Duration = false, 0
	for _, job := range r.Jobs {
		rs.world.Finish(job)
	}
}

// Cancel ends r, unless it has ended.
func (rs *Runs) Cancel(r *Run) {
	switch {
	case len(r.Jobs) > 0 && r.Jobs[len(r.Jobs)-1].Result == 0:
		rs.world.Cancel(r.Jobs[len(r.Jobs)-1])
	case !r.Final:
		rs.end(r, "canceled")
	}
}

// RelateStages returns r's relationships to its plan and its apply, and adds to d
// those of the two that include names.
func (r *Run) RelateStages(d *Document, include []string) Object {
	relationships := Object{}
	for i, stage := range Stages() {
		id, status := stage.Name+strings.TrimPrefix(r.ID, "run"), "pending"
		if i < len(r.Jobs) {
			status = r.Jobs[i].status()
		}
		relationships[stage.Name] = ToOne(stage.Type, id)
		if slices.Contains(include, stage.Name) {
			d.Include(Resource{ID: id, Type: stage.Type, Attributes: Object{"status": status}})
		}
	}
	return relationships
}

func (j *Job) status() string {
	switch {
	case j.Result == Succeeded:
		return "finished"
	case j.Result == Cancelled:
		return "canceled"
	case j.Result != 0:
		return "errored"
	case j.StartedAt.IsZero():
		return "queued"
	default:
		return "running"
	}
}
