package config

import (
	"net/netip"

	"github.com/moby/moby/api/types/container"
	corev1 "k8s.io/api/core/v1"
)

// Backend has one of its fields set.
type Backend struct {
	// Runs runners as processes of this host.
	Process *Process `json:"process"`
	// Runs runners as containers.
	Docker *Docker `json:"docker"`
	// Runs runners as pods.
	Kubernetes *Kubernetes `json:"kubernetes"`
}

// ListedBackend is one of a pool's several backends.
type ListedBackend struct {
	// Shows in the status, and is stored with each runner.
	Name string `json:"name" required:"true"`
	// The most runners here. Default only the pool's max.
	Max int `json:"max"`
	// The price of one runner here for an hour. Default the pool's.
	HourlyPrice *float64 `json:"hourlyPrice"`
	Backend
	// Laid over the pool's runner.
	Runner Runner `json:"runner"`
}

// Places returns the pool's one backend, or those of its list.
func (p Pool) Places() []Backend {
	if p.Backends == nil {
		return []Backend{p.Backend}
	}
	places := make([]Backend, len(p.Backends))
	for i, listed := range p.Backends {
		places[i] = listed.Backend
	}
	return places
}

// Process is a pool's process backend.
type Process struct {
	// Holds a directory for each runner. Default runnerkit-UID in the temporary directory.
	Dir Path `json:"dir"`
	// A directory that is copied to be each runner's working directory.
	Install Path `json:"install"`
	// The account that runners run as, for which the daemon must be root. Default the daemon's.
	User string `json:"user"`
	// How much of a runner's latest output is kept. Default 16Mi, or 256Mi for a command.
	MaxLogBytes Size `json:"maxLogBytes"`
	// The free space under which no runner is started. Default 256Mi; 0 sets no floor.
	MinFreeBytes *Size `json:"minFreeBytes"`
}

// Docker is a pool's Docker backend.
type Docker struct {
	// The engine's address. Default DOCKER_HOST, or else the local socket.
	Host string `json:"host"`
	// Holds ca.pem, cert.pem and key.pem, for TLS to a tcp host.
	CertDir Path `json:"certDir"`
	// The image's variant, such as linux/arm64. Default the engine's own.
	Platform string `json:"platform"`
	// IfNotPresent, Always or Never. By default a missing image is pulled, and a pulled tag is refreshed in the background.
	PullPolicy string `json:"pullPolicy"`
	// The credentials of private registries.
	Registries []Registry `json:"registries"`
	// The base of the runner's container, as Config in Docker's API.
	ContainerConfig *container.Config `json:"containerConfig"`
	// The base of the runner's container, as HostConfig in Docker's API.
	HostConfig *container.HostConfig `json:"hostConfig"`
	// The address of the engine's host on which a server runner's port is published.
	PublishIP netip.Addr `json:"publishIp"`
	// The free space under which no runner is started. Default 256Mi; 0 sets no floor.
	MinFreeBytes *Size `json:"minFreeBytes"`
}

// Registry is the credential for one image registry.
type Registry struct {
	// The first part of its images' names, such as registry.example:5000.
	Host string `json:"host" required:"true"`
	// The account's name.
	Username string `json:"username" required:"true"`
	// The environment variable that holds the password.
	PasswordEnv string `json:"passwordEnv"`
	// The file that holds the password.
	PasswordFile Path `json:"passwordFile"`
	// The Kubernetes Secret that holds the password.
	PasswordSecret *Ref `json:"passwordSecret"`
}

// Cluster says which cluster and namespace to use.
type Cluster struct {
	// Default that of the kubeconfig's context, or of the daemon's pod.
	Namespace string `json:"namespace"`
	// The path of a kubeconfig. Default KUBECONFIG, ~/.kube/config, or the daemon's pod's account.
	Kubeconfig Path `json:"kubeconfig"`
	// A context of the kubeconfig. Default its current one.
	Context string `json:"context"`
}

// Kubernetes is a pool's Kubernetes backend.
type Kubernetes struct {
	Cluster
	// The base of each pod, as a PodTemplateSpec. The runner's container is named runner.
	PodTemplate corev1.PodTemplateSpec `json:"podTemplate"`
	// IfNotPresent, Always or Never. By default IfNotPresent, with a pull now and then to refresh a latest tag.
	PullPolicy string `json:"pullPolicy"`
	// The names of Secrets for private registries.
	PullSecrets []string `json:"pullSecrets"`
	// The claim made for each cache volume, as a PersistentVolumeClaimSpec. Default 10Gi, ReadWriteOnce.
	CacheClaim corev1.PersistentVolumeClaimSpec `json:"cacheClaim"`
	// Tells node autoscalers to spare a pod while it has a job.
	ProtectBusy bool `json:"protectBusy"`
	// Label keys. Pods and Secrets on which one holds a runner's name are removed with that runner.
	ChildLabels []string `json:"childLabels"`
	// Runs the containers of GitHub jobs as pods beside their runner.
	KubeMode *KubeMode `json:"kubeMode"`
}

// KubeMode is the preset of that name.
type KubeMode struct {
	// The claim that a runner shares with its job's pods. Default 1Gi, ReadWriteOnce.
	WorkClaim corev1.PersistentVolumeClaimSpec `json:"workClaim"`
	// Copies files between the pods, and needs no claim.
	NoVolume bool `json:"noVolume"`
	// Laid over each pod of a job. The container named $job stands for the job's own.
	JobPodTemplate corev1.PodTemplateSpec `json:"jobPodTemplate"`
}
