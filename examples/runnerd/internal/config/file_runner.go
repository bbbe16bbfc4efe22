package config

// Program is what a runner and the containers beside it have in common.
type Program struct {
	// The container image. The process backend ignores it.
	Image string `json:"image"`
	// Replaces the image's entrypoint and arguments. No shell reads it.
	Command []string `json:"command"`
	// Follow the command or, with none, replace the image's arguments.
	Args []string `json:"args"`
	// Plain variables.
	Env map[string]string `json:"env"`
	// Variables that are kept out of logs, each with where its value is. They are read at the start and at each reload.
	Secrets map[string]Secret `json:"secrets"`
	// The cores guaranteed, with no ceiling, such as 2 or 500m.
	CPU Cores `json:"cpu"`
	// Both guarantee and limit, such as 4Gi.
	Memory Size `json:"memory"`
}

// Runner is a pool's template.
type Runner struct {
	Program
	// Files that are written before the runner starts.
	Files []RunnerFile `json:"files"`
	// Writable directories.
	Volumes []Volume `json:"volumes"`
	// Containers that run to their end, in order, before the runner.
	Setup []Container `json:"setup"`
	// Containers that are ready before the runner starts, and end with it.
	Sidecars []Container `json:"sidecars"`
	// The port of a runner that is a server.
	Port int `json:"port"`
	// A CA and a proxy for the runners alone, laid over the provider's.
	Network Network `json:"network"`
	// Gives each GitHub runner a privileged Docker daemon of its own.
	DockerInDocker *DockerInDocker `json:"dockerInDocker"`
}

// Secret says where a secret is.
type Secret struct {
	// The daemon's environment variable that holds the value.
	Env string `json:"env"`
	// The file that holds the value.
	File Path `json:"file"`
	// The Kubernetes Secret that holds the value.
	Secret *Ref `json:"secret"`
}

// RunnerFile is a file that a runner can read.
type RunnerFile struct {
	// Relative to the directory in RUNNERKIT_FILES. Containers also take an absolute path.
	Path string `json:"path" required:"true"`
	// The text of a file that holds no secret.
	Content string `json:"content"`
	// Where the text of a secret file is.
	Secret *Secret `json:"secret"`
	// Lets the runner run the file.
	Executable bool `json:"executable"`
	// Variables that are set to the file's full path.
	PathEnv []string `json:"pathEnv"`
	// Gives the file to setup containers and sidecars too.
	Shared bool `json:"shared"`
}

// Volume is a writable directory.
type Volume struct {
	// A DNS label of at most 30 characters.
	Name string `json:"name" required:"true"`
	// Where the runner finds it: absolute in a container, relative for a process.
	Path string `json:"path"`
	// Makes the pool's runners share the volume, which outlives them.
	Cache bool `json:"cache"`
}

// Container is a setup step or a sidecar.
type Container struct {
	// A DNS label of at most 30 characters.
	Name string `json:"name" required:"true"`
	Program
	// The volumes that the container sees.
	Mounts []Mount `json:"mounts"`
	// Gives the container full access to its host.
	Privileged bool `json:"privileged"`
	// A command that succeeds once a sidecar can serve.
	Ready []string `json:"ready"`
	// How long that command may fail. Default 2m.
	ReadyTimeout Duration `json:"readyTimeout"`
}

// Mount places a volume in a container.
type Mount struct {
	// The volume's name.
	Volume string `json:"volume" required:"true"`
	// An absolute path in the container.
	Path string `json:"path" required:"true"`
}

// DockerInDocker is the preset of that name.
type DockerInDocker struct {
	// The daemon's image. Default docker:dind.
	Image string `json:"image"`
	// Further arguments of dockerd.
	Args []string `json:"args"`
	// The cores guaranteed to the daemon, in which a job's containers run.
	CPU Cores `json:"cpu"`
	// The daemon's memory, both guarantee and limit.
	Memory Size `json:"memory"`
}
