package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

// scalrValues is the values of the charts agent-local, agent-job, agent-k8s and agent-docker.
type scalrValues struct {
	ScalrPod
	Replicas         *int                          `json:"replicaCount"`
	Image            scalrImage                    `json:"image"`
	PullSecrets      []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Volumes          []corev1.Volume               `json:"extraVolumes"`
	VolumeMounts     []corev1.VolumeMount          `json:"extraVolumeMounts"`
	Security         *corev1.SecurityContext       `json:"securityContext"`
	WorkerNodes      map[string]string             `json:"workerNodeSelector"`
	WorkerToleration []corev1.Toleration           `json:"workerTolerations"`
	ServiceAccount   struct {
		Name string `json:"name"`
	} `json:"serviceAccount"`
	Agent struct {
		URL   string `json:"url"`
		Token string `json:"token"`
		// Secret is a name, or a name and a key.
		Secret    yaml.Node         `json:"tokenExistingSecret"`
		SecretKey string            `json:"tokenExistingSecretKey"`
		Image     scalrImage        `json:"image"`
		Env       map[string]string `json:"extraEnv"`
		TLS       scalrTLS          `json:"tls"`
	} `json:"agent"`
	// Task shapes the pods in which agent-job runs its tasks.
	Task *struct {
		ScalrPod
		Volumes []corev1.Volume `json:"extraVolumes"`
		Runner  struct {
			Resources    corev1.ResourceRequirements `json:"resources"`
			Env          map[string]string           `json:"extraEnv"`
			VolumeMounts []corev1.VolumeMount        `json:"extraVolumeMounts"`
		} `json:"runner"`
	} `json:"task"`
	Global struct {
		PullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
		TLS         scalrTLS                      `json:"tls"`
		Proxy       struct {
			Enabled bool   `json:"enabled"`
			HTTP    string `json:"httpProxy"`
			HTTPS   string `json:"httpsProxy"`
			NoProxy string `json:"noProxy"`
		} `json:"proxy"`
	} `json:"global"`
}

// ScalrPod is what the charts say of a pod. It is exported so that the decoder can set it.
type ScalrPod struct {
	Env          map[string]string           `json:"extraEnv"`
	Resources    corev1.ResourceRequirements `json:"resources"`
	NodeSelector map[string]string           `json:"nodeSelector"`
	Tolerations  []corev1.Toleration         `json:"tolerations"`
	Affinity     *corev1.Affinity            `json:"affinity"`
	PodSecurity  *corev1.PodSecurityContext  `json:"podSecurityContext"`
	Annotations  map[string]string           `json:"podAnnotations"`
	Labels       map[string]string           `json:"podLabels"`
}

type scalrImage struct {
	Repository string            `json:"repository"`
	Tag        string            `json:"tag"`
	PullPolicy corev1.PullPolicy `json:"pullPolicy"`
}

type scalrTLS struct {
	CA keyRef `json:"caBundleSecret"`
}

func (d document) scalr(v scalrValues) {
	name, k := d.release("the agent pool's name", "scalr-agent"), d.backend()
	s := &config.Scalr{URL: v.Agent.URL, AgentPool: config.AgentPool{AgentPool: name}}
	if s.URL == "" || strings.ContainsAny(s.URL, "<${") {
		s.URL = "https://" + placeholder + ".scalr.io"
		d.remarkf("agent.url", "is not a URL: set provider.scalr.url")
	}
	secret := keyRef{Name: v.Agent.Secret.Value}
	if v.Agent.Secret.Kind == yaml.MappingNode {
		d.reader.Decode(&v.Agent.Secret, "agent.tokenExistingSecret", &secret)
	}
	s.TokenSecret = &config.Ref{Name: cmp.Or(secret.Name, objectName(name)), Key: "api-token"}
	d.remarkf("agent.token", "is an agent's token, and runnerd makes those itself: put a Scalr API token in the Secret %s, under the key %s, "+
		"and check that provider.scalr.agentPool names your pool", s.TokenSecret.Name, s.TokenSecret.Key)
	if ca := cmp.Or(v.Agent.TLS.CA.Name, v.Global.TLS.CA.Name); ca != "" {
		s.Network.CASecret = &config.Ref{Name: ca, Key: cmp.Or(v.Agent.TLS.CA.Key, v.Global.TLS.CA.Key, "ca-bundle.crt")}
	}
	if proxy := v.Global.Proxy; proxy.Enabled {
		d.proxy(&s.Network, name, proxy.HTTPS, proxy.HTTP, strings.FieldsFunc(proxy.NoProxy, func(r rune) bool { return r == ',' || r == ' ' }))
	}
	pool := config.Pool{Name: name, Provider: config.Provider{Scalr: s}, Backend: config.Backend{Kubernetes: k}, Reusable: v.Task == nil}
	d.limits(&pool, "replicaCount", *cmp.Or(v.Replicas, new(0)), v.Replicas)

	shape, env := v.ScalrPod, map[string]string{}
	for _, layer := range []map[string]string{v.Env, v.Agent.Env} {
		maps.Copy(env, layer)
	}
	if task := v.Task; task != nil {
		if shape = task.ScalrPod; len(task.Runner.Resources.Requests)+len(task.Runner.Resources.Limits) > 0 {
			shape.Resources = task.Runner.Resources
		}
		maps.Copy(env, task.Env)
		maps.Copy(env, task.Runner.Env)
		v.Volumes, v.VolumeMounts = append(v.Volumes, task.Volumes...), append(v.VolumeMounts, task.Runner.VolumeMounts...)
	}
	if len(v.WorkerNodes) > 0 {
		shape.NodeSelector = v.WorkerNodes
	}
	agent := corev1.Container{
		Name: config.RunnerContainer, Resources: shape.Resources, SecurityContext: v.Security, VolumeMounts: v.VolumeMounts,
		Image: d.scalrImage(cmp.Or(v.Image, v.Agent.Image)), ImagePullPolicy: cmp.Or(v.Image.PullPolicy, v.Agent.Image.PullPolicy),
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		agent.Env = append(agent.Env, corev1.EnvVar{Name: name, Value: env[name]})
	}
	d.dropVariables(&agent, "SCALR_AGENT_TOKEN", "SCALR_AGENT_NAME", "SCALR_AGENT_SINGLE", "SCALR_AGENT_CONCURRENCY", "SCALR_AGENT_DISCONNECT_ON_STOP",
		"SCALR_AGENT_WORKER_ON_STOP_ACTION", "SCALR_AGENT_WORKER_DRAIN_TIMEOUT", "SCALR_AGENT_WORKER_GRACE_SHUTDOWN_TIMEOUT")
	k.PodTemplate.Labels, k.PodTemplate.Annotations = shape.Labels, shape.Annotations
	k.PodTemplate.Spec = corev1.PodSpec{
		Containers: []corev1.Container{agent}, Volumes: v.Volumes, ServiceAccountName: v.ServiceAccount.Name,
		NodeSelector: shape.NodeSelector, Tolerations: append(shape.Tolerations, v.WorkerToleration...), Affinity: shape.Affinity,
		SecurityContext: shape.PodSecurity, ImagePullSecrets: append(v.PullSecrets, v.Global.PullSecrets...),
	}
	if v.ServiceAccount.Name != "" {
		k.PodTemplate.Spec.AutomountServiceAccountToken = new(false) // The local driver does not call the cluster.
		d.remarkf("serviceAccount.name", "must outlive the old release: if its chart made the account, make it again")
	}
	d.add(pool)
}

// scalrImage returns "" for runnerd's default.
func (d document) scalrImage(image scalrImage) string {
	const stock = "scalr/agent"
	repository := cmp.Or(image.Repository, stock)
	switch {
	case image.Tag != "":
		return repository + ":" + image.Tag
	case repository == stock:
		return ""
	default:
		d.remarkf("image.tag", "came from the chart's version: add a tag to runner.image")
		return repository
	}
}
