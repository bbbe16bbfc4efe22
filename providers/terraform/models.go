package terraform

// These hold only the fields that this package reads. go-tfe's own models would
// fail a whole list over one timestamp with an offset, and are slow to decode.

type entitlementsModel struct {
	ID     string `jsonapi:"primary,entitlement-sets"`
	Agents bool   `jsonapi:"attr,agents"`
}

type poolModel struct {
	ID   string `jsonapi:"primary,agent-pools"`
	Name string `jsonapi:"attr,name"`
}

func (p *poolModel) Identity() (id, name string) { return p.ID, p.Name }

type tokenModel struct {
	ID          string `jsonapi:"primary,authentication-tokens"`
	Description string `jsonapi:"attr,description"`
	Token       string `jsonapi:"attr,token"`
	LastUsedAt  string `jsonapi:"attr,last-used-at"`
}

type agentModel struct {
	ID     string `jsonapi:"primary,agents"`
	Name   string `jsonapi:"attr,name"`
	Status string `jsonapi:"attr,status"`
}

type runModel struct {
	ID        string          `jsonapi:"primary,runs"`
	Status    string          `jsonapi:"attr,status"`
	Workspace *workspaceModel `jsonapi:"relation,workspace"`
}

type workspaceModel struct {
	ID        string     `jsonapi:"primary,workspaces"`
	Name      string     `jsonapi:"attr,name"`
	AgentPool *poolModel `jsonapi:"relation,agent-pool"`
}

// activeWorkspaceModel is a workspace with its current run.
type activeWorkspaceModel struct {
	ID         string     `jsonapi:"primary,workspaces"`
	AgentPool  *poolModel `jsonapi:"relation,agent-pool"`
	CurrentRun *runModel  `jsonapi:"relation,current-run"`
}

// stagedRunModel is a run with its two jobs.
type stagedRunModel struct {
	ID        string          `jsonapi:"primary,runs"`
	Status    string          `jsonapi:"attr,status"`
	Workspace *workspaceModel `jsonapi:"relation,workspace"`
	Plan      *planModel      `jsonapi:"relation,plan"`
	Apply     *applyModel     `jsonapi:"relation,apply"`
}

type planModel struct {
	ID     string `jsonapi:"primary,plans"`
	Status string `jsonapi:"attr,status"`
}

type applyModel struct {
	ID     string `jsonapi:"primary,applies"`
	Status string `jsonapi:"attr,status"`
}
