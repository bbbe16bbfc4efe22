package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

// runnerDeployment is the spec of that kind, in ARC's older API.
type runnerDeployment struct {
	Replicas *int `json:"replicas"`
	Template struct {
		Metadata podMetadata  `json:"metadata"`
		Spec     legacyRunner `json:"spec"`
	} `json:"template"`
}

type podMetadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

type legacyRunner struct {
	corev1.PodSpec
	Enterprise   string      `json:"enterprise"`
	Organization string      `json:"organization"`
	Repository   string      `json:"repository"`
	Labels       []string    `json:"labels"`
	Group        string      `json:"group"`
	Ephemeral    *bool       `json:"ephemeral"`
	Credentials  credentials `json:"githubAPICredentialsFrom"`

	Image        string                 `json:"image"`
	PullPolicy   corev1.PullPolicy      `json:"imagePullPolicy"`
	Env          []corev1.EnvVar        `json:"env"`
	EnvFrom      []corev1.EnvFromSource `json:"envFrom"`
	VolumeMounts []corev1.VolumeMount   `json:"volumeMounts"`
	Sidecars     []corev1.Container     `json:"sidecarContainers"`

	Mode            string                           `json:"containerMode"`
	WorkClaim       corev1.PersistentVolumeClaimSpec `json:"workVolumeClaimTemplate"`
	Docker          *bool                            `json:"dockerEnabled"`
	DockerInRunner  bool                             `json:"dockerdWithinRunnerContainer"`
	DockerMTU       int                              `json:"dockerMTU"`
	DockerMirror    string                           `json:"dockerRegistryMirror"`
	DockerEnv       []corev1.EnvVar                  `json:"dockerEnv"`
	DockerMounts    []corev1.VolumeMount             `json:"dockerVolumeMounts"`
	DockerResources corev1.ResourceRequirements      `json:"dockerdContainerResources"`
}

type credentials struct {
	SecretRef struct {
		Name string `json:"name"`
	} `json:"secretRef"`
}

// autoscaler is the spec of a HorizontalRunnerAutoscaler.
type autoscaler struct {
	Target struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"scaleTargetRef"`
	Min            *int `json:"minReplicas"`
	Max            *int `json:"maxReplicas"`
	ScaleDownDelay int  `json:"scaleDownDelaySecondsAfterScaleOut"`
	Metrics        []struct {
		Repositories []string `json:"repositoryNames"`
	} `json:"metrics"`
	Credentials credentials `json:"githubAPICredentialsFrom"`

	from document
	used bool
}

func (d document) autoscaler(a *autoscaler) {
	a.from, d.autoscalers = d, append(d.autoscalers, a)
}

// reportUnused names the autoscalers that no deployment took.
func (c *converter) reportUnused() {
	for _, a := range c.autoscalers {
		if !a.used {
			a.from.remarkf("scaleTargetRef", "is not converted: give its RunnerDeployment %q in the same command", a.Target.Name)
		}
	}
}

func (d document) runnerDeployment(deployment runnerDeployment) {
	spec, k := deployment.Template.Spec, d.backend()
	replicas := cmp.Or(deployment.Replicas, new(1))
	scaler := &autoscaler{Min: replicas, Max: replicas}
	for _, a := range d.autoscalers {
		if sameNamespace := a.from.namespace == d.namespace || a.from.namespace == "" || d.namespace == ""; sameNamespace && a.Target.Name == d.name {
			scaler, a.used = a, true
		}
	}
	pool := config.Pool{
		Name: d.release("metadata.name", "runners"), Provider: config.Provider{GitHub: d.legacyProvider(spec, scaler)},
		Backend: config.Backend{Kubernetes: k}, ScaleDownDelay: seconds(scaler.ScaleDownDelay),
	}
	d.limits(&pool, "maxReplicas", *cmp.Or(scaler.Min, new(1)), scaler.Max)
	if spec.Ephemeral != nil && !*spec.Ephemeral {
		d.remarkf("ephemeral", "is not carried over: each GitHub runner serves one job; for a cache, add a volume with cache: true")
	}

	k.PodTemplate.Labels, k.PodTemplate.Annotations = deployment.Template.Metadata.Labels, deployment.Template.Metadata.Annotations
	pod := &k.PodTemplate.Spec
	*pod = spec.PodSpec
	pod.Containers = append(pod.Containers, spec.Sidecars...)
	runner := runnerOf(pod)
	runner.Image, runner.ImagePullPolicy = cmp.Or(runner.Image, spec.Image), cmp.Or(runner.ImagePullPolicy, spec.PullPolicy)
	runner.Env, runner.EnvFrom = append(runner.Env, spec.Env...), append(runner.EnvFrom, spec.EnvFrom...)
	if runner.VolumeMounts = append(runner.VolumeMounts, spec.VolumeMounts...); pod.Resources != nil {
		runner.Resources, pod.Resources = *pod.Resources, nil // Here that key is the runner's.
	}
	if strings.Contains(runner.Image, "summerwind/") || strings.Contains(runner.Image, "actions-runner-controller/") {
		d.remarkf("image", "is not carried over: that image registers itself, so GitHub's own takes its place, which has fewer tools")
		runner.Image = ""
	} else if runner.Image != "" {
		d.remarkf("image", "must have GitHub's runner in /home/runner: if it is elsewhere, put the path of run.sh in runner.command")
	}
	switch {
	case spec.Mode == "kubernetes":
		d.kubeMode(k, "default", config.KubeMode{WorkClaim: spec.WorkClaim})
	case spec.Docker == nil || *spec.Docker || spec.DockerInRunner:
		d.legacyDocker(&pool, spec)
	}
	d.add(pool)
}

func (d document) legacyProvider(spec legacyRunner, scaler *autoscaler) *config.GitHub {
	scope := cmp.Or(spec.Repository, spec.Organization)
	g := &config.GitHub{Group: spec.Group, Labels: []string{"self-hosted", "linux"}, Poll: &config.Poll{}}
	switch {
	case scope == "" && spec.Enterprise != "":
		scope, g.Poll = "enterprises/"+spec.Enterprise, nil
		d.remarkf("enterprise", "becomes a scale set, since an enterprise cannot be polled: workflows can ask for its name in runs-on")
	case scope == "":
		scope = placeholder
		d.remarkf("repository", "is not set, nor is organization: set provider.github.url")
	}
	g.URL = "https://github.com/" + scope
	d.remarkf("", "the controller's address is not in this object: for GitHub Enterprise Server, change provider.github.url")
	for _, label := range spec.Labels {
		if !slices.ContainsFunc(g.Labels, func(l string) bool { return strings.EqualFold(l, label) }) {
			g.Labels = append(g.Labels, label)
		}
	}
	for _, metric := range scaler.Metrics {
		for _, name := range metric.Repositories {
			if g.Poll != nil && spec.Repository == "" {
				g.Poll.Repositories = append(g.Poll.Repositories, scope+"/"+name[strings.LastIndex(name, "/")+1:])
			}
		}
	}
	if g.TokenSecret = (&config.Ref{Name: cmp.Or(spec.Credentials.SecretRef.Name, scaler.Credentials.SecretRef.Name)}); g.TokenSecret.Name == "" {
		g.TokenSecret = &config.Ref{Name: "controller-manager", Cluster: config.Cluster{Namespace: cmp.Or(d.Namespace, "actions-runner-system")}}
		d.remarkf("githubAPICredentialsFrom", "is not set, so the controller's Secret is taken to be controller-manager in %s: "+
			"check provider.github.tokenSecret", g.TokenSecret.Namespace)
	}
	return g
}

func (d document) legacyDocker(pool *config.Pool, spec legacyRunner) {
	docker := &config.DockerInDocker{}
	if pool.Runner.DockerInDocker = docker; spec.DockerMTU != 0 {
		docker.Args = append(docker.Args, fmt.Sprint("--mtu=", spec.DockerMTU))
	}
	if spec.DockerMirror != "" {
		docker.Args = append(docker.Args, "--registry-mirror="+spec.DockerMirror)
	}
	if spec.DockerInRunner {
		d.remarkf("dockerdWithinRunnerContainer", "becomes a Docker daemon beside the runner: give it resources in runner.dockerInDocker")
	}
	pod := &pool.Backend.Kubernetes.PodTemplate.Spec
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "docker" })
	resources := len(spec.DockerResources.Limits) + len(spec.DockerResources.Requests)
	if i < 0 && resources+len(spec.DockerEnv)+len(spec.DockerMounts) == 0 {
		return
	} else if i < 0 {
		i, pod.Containers = len(pod.Containers), append(pod.Containers, corev1.Container{Name: "docker"})
	}
	daemon := &pod.Containers[i]
	docker.Image, daemon.Image = daemon.Image, ""
	daemon.Env, daemon.VolumeMounts = append(daemon.Env, spec.DockerEnv...), append(daemon.VolumeMounts, spec.DockerMounts...)
	if resources > 0 {
		daemon.Resources = spec.DockerResources
	}
}

func seconds(n int) config.Duration {
	return config.Duration(time.Duration(min(max(n, 0), 1<<30)) * time.Second)
}
