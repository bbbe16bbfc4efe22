package config

// Provider has one of its fields set.
type Provider struct {
	// GitHub Actions.
	GitHub *GitHub `json:"github"`
	// HCP Terraform or Terraform Enterprise.
	Terraform *Terraform `json:"terraform"`
	// Scalr.
	Scalr *Scalr `json:"scalr"`
	// Jobs from runnerd exec or runnerd lease. Needs a token under auth.
	Direct *Direct `json:"direct"`
}

// GitHub is a pool's GitHub provider.
type GitHub struct {
	// The page of the repository, organization or enterprise, such as https://github.com/acme.
	URL string `json:"url" required:"true"`
	// The base of the REST API, where it does not follow from the url.
	APIURL string `json:"apiUrl"`
	Token
	// A GitHub App, in place of a token.
	App *App `json:"app"`
	// A private CA and a proxy, for the daemon and the runners.
	Network Network `json:"network"`

	// The scale set's name, which workflows put in runs-on. Default the pool's name.
	ScaleSet string `json:"scaleSet"`
	// The runner group. Default the default one.
	Group string `json:"group"`
	// Further labels of the scale set or, with poll, all of the runners' labels.
	Labels []string `json:"labels"`
	// Finds jobs by reading repositories, with no scale set.
	Poll *Poll `json:"poll"`
	// The time between two reads of a repository. Default each look.
	PollInterval Duration `json:"pollInterval"`
	// Receives workflow_job webhooks, so that polling pools react at once.
	Webhook *Webhook `json:"webhook"`
}

// App is a GitHub App.
type App struct {
	// The client ID or the App ID.
	ID string `json:"id" required:"true"`
	// The installation's ID. By default it is found.
	InstallationID int `json:"installationId"`
	// The environment variable that holds the private key.
	KeyEnv string `json:"keyEnv"`
	// The file that holds the private key.
	KeyFile Path `json:"keyFile"`
	// The Kubernetes Secret that holds the private key.
	KeySecret *Ref `json:"keySecret"`
}

// Poll says whose jobs count.
type Poll struct {
	// Written acme/app or acme/*. Default all under the url.
	Repositories []string `json:"repositories"`
}

// Webhook is a route for a service's deliveries.
type Webhook struct {
	// A path under /webhooks/. Default /webhooks/ and the pool's name.
	Path string `json:"path"`
	// The environment variable that holds the secret which proves that a delivery is the service's.
	SecretEnv string `json:"secretEnv"`
	// The file that holds that secret.
	SecretFile Path `json:"secretFile"`
	// The Kubernetes Secret that holds that secret.
	SecretSecret *Ref `json:"secretSecret"`
}

// AgentPool is what Terraform's and Scalr's providers have in common.
type AgentPool struct {
	// The agent pool's name or ID.
	AgentPool string `json:"agentPool" required:"true"`
	// Makes the agent pool if it does not exist.
	Create bool `json:"create"`
	// Gives all agents one token. By default each has its own.
	SharedToken bool `json:"sharedToken"`
	// The age at which a shared token is replaced.
	RotateAfter Duration `json:"rotateAfter"`
}

// Terraform is a pool's Terraform provider.
type Terraform struct {
	// The service's address. Default https://app.terraform.io.
	Address string `json:"address"`
	// The organization's name.
	Organization string `json:"organization" required:"true"`
	Token
	AgentPool
	// A private CA and a proxy, for the daemon and the agents.
	Network Network `json:"network"`
	// The least time between two reads of the run list. Default 2.2s.
	PollInterval Duration `json:"pollInterval"`
	// The time between reads for a pool with no agent and no run. Default pollInterval.
	IdlePollInterval Duration `json:"idlePollInterval"`
	// Receives workspaces' generic notifications, which wake the poll.
	Webhook *Webhook `json:"webhook"`
}

// Scalr is a pool's Scalr provider.
type Scalr struct {
	// The account's address, such as https://acme.scalr.io.
	URL string `json:"url" required:"true"`
	Token
	AgentPool
	// A private CA and a proxy, for the daemon and the agents.
	Network Network `json:"network"`
	// The time between reads of the run queue. Default 3s.
	PollInterval Duration `json:"pollInterval"`
	// The time between reads for a pool with no agent and no run. Default pollInterval.
	IdlePollInterval Duration `json:"idlePollInterval"`
	// The most requests in any minute. Default 500.
	RequestsPerMinute int `json:"requestsPerMinute"`
	// Receives the tasks of a serverless agent pool. Scalr must send the secret in the header X-Webhook-Secret.
	Webhook *Webhook `json:"webhook"`
}

// Direct is a pool whose jobs come from runnerd's own API.
type Direct struct {
	// Makes the runners servers, for runnerd lease. Without it they run the commands of runnerd exec.
	Lease *Lease `json:"lease"`
	// The images that a command may choose: names, or patterns like tools/*.
	Images []string `json:"images"`
	// The most cores that a command may ask for. Without it, a command may not ask.
	MaxCPU Cores `json:"maxCpu"`
	// The most memory that a command may ask for. Without it, a command may not ask.
	MaxMemory Size `json:"maxMemory"`
	// How long the result and output of a command with an ID are kept. Default 1h.
	KeepResults Duration `json:"keepResults"`
}

// Lease describes server runners.
type Lease struct {
	// Starts from the settings of tofu-controller's tf-runner. Needs the kubernetes backend.
	TFRunner bool `json:"tfRunner"`
	// When a lease that was not released is interrupted. Default 2h.
	TimeLimit Duration `json:"timeLimit"`
	// Gives runners RSA keys, in place of ECDSA.
	RSA bool `json:"rsa"`
	// Gives runners their certificates in variables, in place of files.
	Variables bool `json:"variables"`
}

// Network is a private CA and a proxy.
type Network struct {
	// A file of PEM certificates that are trusted beside the system's.
	CAFile Path `json:"caFile"`
	// A ConfigMap that holds such certificates.
	CAConfigMap *Ref `json:"caConfigMap"`
	// A Kubernetes Secret that holds such certificates.
	CASecret *Ref `json:"caSecret"`
	// The URL of a proxy that needs no password.
	Proxy string `json:"proxy"`
	// The environment variable that holds the proxy's URL.
	ProxyEnv string `json:"proxyEnv"`
	// The file that holds the proxy's URL.
	ProxyFile Path `json:"proxyFile"`
	// The Kubernetes Secret that holds the proxy's URL.
	ProxySecret *Ref `json:"proxySecret"`
	// Hosts, domains and CIDR ranges that are reached directly.
	NoProxy []string `json:"noProxy"`
}
