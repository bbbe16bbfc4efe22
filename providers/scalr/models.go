package scalr

// These hold only the fields that this package uses. Times are text, so that an
// odd one cannot fail a whole list.

type poolModel struct {
	ID           string `jsonapi:"primary,agent-pools"`
	Name         string `jsonapi:"attr,name"`
	Shared       bool   `jsonapi:"attr,is-shared,omitempty"`
	Default      bool   `jsonapi:"attr,default,omitempty"`
	ForVCS       bool   `jsonapi:"attr,vcs-enabled,omitempty"`
	ScalrManaged bool   `jsonapi:"attr,is-scalr-managed,omitempty"`
	Serverless   bool   `jsonapi:"attr,webhook-enabled,omitempty"`
}

func (p *poolModel) Identity() (id, name string) { return p.ID, p.Name }

type tokenModel struct {
	ID          string `jsonapi:"primary,access-tokens"`
	Description string `jsonapi:"attr,description"`
	Token       string `jsonapi:"attr,token,omitempty"`
	LastUsedAt  string `jsonapi:"attr,last-used-at,omitempty"`
}

type agentModel struct {
	ID     string `jsonapi:"primary,agents"`
	Name   string `jsonapi:"attr,name"`
	Status string `jsonapi:"attr,status"`
	Error  string `jsonapi:"attr,error-message"`
}

type runModel struct {
	ID          string            `jsonapi:"primary,runs"`
	Status      string            `jsonapi:"attr,status"`
	Error       string            `jsonapi:"attr,error-message"`
	ApplyAt     string            `jsonapi:"attr,apply-at"`
	Workspace   *workspaceModel   `jsonapi:"relation,workspace"`
	Environment *environmentModel `jsonapi:"relation,environment"`
	Plan        *planModel        `jsonapi:"relation,plan"`
	Apply       *applyModel       `jsonapi:"relation,apply"`
}

// A workspace or an environment that was not included has only its ID.

type workspaceModel struct {
	ID        string     `jsonapi:"primary,workspaces"`
	Name      string     `jsonapi:"attr,name"`
	AgentPool *poolModel `jsonapi:"relation,agent-pool"`
}

type environmentModel struct {
	ID        string     `jsonapi:"primary,environments"`
	Name      string     `jsonapi:"attr,name"`
	AgentPool *poolModel `jsonapi:"relation,default-workspace-agent-pool"`
}

type planModel struct {
	ID     string `jsonapi:"primary,plans"`
	Status string `jsonapi:"attr,status"`
}

type applyModel struct {
	ID     string `jsonapi:"primary,applies"`
	Status string `jsonapi:"attr,status"`
}
