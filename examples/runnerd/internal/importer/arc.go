package importer

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

// Facts of GitHub's runner image, and of ARC's chart.
const (
	runnerCommand = "/home/runner/run.sh"
	workVolume    = "work"
	workPath      = "/home/runner/_work"
	hooksVariable = "ACTIONS_RUNNER_CONTAINER_HOOKS"
	placeholder   = "CHANGE-ME"
)

// scaleSet is the values of the chart gha-runner-scale-set, or the spec of an AutoscalingRunnerSet.
type scaleSet struct {
	URL string `json:"githubConfigUrl"`
	// Secret is a name, or the keys of a Secret that the chart makes.
	Secret      yaml.Node `json:"githubConfigSecret"`
	Name        string    `json:"runnerScaleSetName"`
	Group       string    `json:"runnerGroup"`
	ValueLabels []string  `json:"scaleSetLabels"`
	SpecLabels  []string  `json:"runnerScaleSetLabels"`
	Min         int       `json:"minRunners"`
	Max         *int      `json:"maxRunners"`
	Proxy       struct {
		HTTP    proxyServer `json:"http"`
		HTTPS   proxyServer `json:"https"`
		NoProxy []string    `json:"noProxy"`
	} `json:"proxy"`
	TLS struct {
		From struct {
			ConfigMap keyRef `json:"configMapKeyRef"`
		} `json:"certificateFrom"`
	} `json:"githubServerTLS"`
	Mode struct {
		Type      string                           `json:"type"`
		WorkClaim corev1.PersistentVolumeClaimSpec `json:"kubernetesModeWorkVolumeClaim"`
	} `json:"containerMode"`
	Template          corev1.PodTemplateSpec `json:"template"`
	NamespaceOverride string                 `json:"namespaceOverride"`
}

type proxyServer struct {
	URL string `json:"url"`
}

type keyRef struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

func (d document) scaleSet(s scaleSet) {
	if s.Name == "" {
		s.Name = d.release("runnerScaleSetName", "arc-runner-set")
	}
	// The chart names its objects so.
	prefix := objectName(s.Name) + "-gha-rs"
	if s.URL == "" || strings.ContainsAny(s.URL, "<${") {
		s.URL = "https://github.com/" + placeholder
		d.remarkf("githubConfigUrl", "is not a URL: set provider.github.url")
	}
	g := &config.GitHub{URL: s.URL, Group: s.Group, Labels: slices.Concat(s.ValueLabels, s.SpecLabels)}
	g.TokenSecret = d.scaleSetSecret(s.Secret, prefix)
	d.proxy(&g.Network, s.Name, s.Proxy.HTTPS.URL, s.Proxy.HTTP.URL, s.Proxy.NoProxy)
	if ca := s.TLS.From.ConfigMap; ca.Name != "" {
		g.Network.CAConfigMap = &config.Ref{Name: ca.Name, Key: ca.Key}
	}
	k := d.backend()
	pool := config.Pool{Name: s.Name, Provider: config.Provider{GitHub: g}, Backend: config.Backend{Kubernetes: k}}
	d.limits(&pool, "maxRunners", s.Min, s.Max)
	pool.Spare = pool.Min // ARC keeps that many idle beside the busy ones.

	k.PodTemplate = s.Template
	pod := &k.PodTemplate.Spec
	runner := runnerOf(pod)
	d.dropVariables(runner, "ACTIONS_RUNNER_INPUT_JITCONFIG")
	if slices.Equal(runner.Command, []string{runnerCommand}) {
		runner.Command = nil
	} else if len(runner.Command) == 0 && runner.Image != "" && !strings.Contains(runner.Image, "actions/actions-runner") {
		d.remarkf("template", "gives its image no command, so runnerd runs %s: if the image has an entrypoint, put it in runner.command", runnerCommand)
	}
	if strings.HasSuffix(pod.ServiceAccountName, "-gha-rs-no-permission") {
		pod.ServiceAccountName = ""
		d.remarkf("serviceAccountName", "is not carried over: runnerd's runners get no token at all")
	}
	hooks := ""
	if i := slices.IndexFunc(runner.Env, func(v corev1.EnvVar) bool { return v.Name == hooksVariable }); i >= 0 {
		hooks = runner.Env[i].Value
	}
	switch mode := s.Mode.Type; {
	case mode == "dind":
		d.dockerInDocker(&pool)
	case mode == "kubernetes", mode == "kubernetes-novolume", strings.Contains(hooks, "/k8s"):
		noVolume := strings.HasSuffix(mode, "novolume") || mode == "" && strings.Contains(hooks, "novolume")
		d.kubeMode(k, prefix+"-kube-mode", config.KubeMode{WorkClaim: s.Mode.WorkClaim, NoVolume: noVolume})
	case mode != "":
		d.remarkf("containerMode.type", "is not carried over: ARC knows no such mode either")
	}
	if k.KubeMode == nil && len(s.Mode.WorkClaim.AccessModes) > 0 {
		d.remarkf("containerMode.kubernetesModeWorkVolumeClaim", "is not carried over: only the mode kubernetes uses it")
	}
	d.add(pool)
	d.remarkf("", "a scale set has one listener: stop ARC's for %q before you start runnerd", s.Name)
}

func (d document) scaleSetSecret(secret yaml.Node, prefix string) *config.Ref {
	if secret.Kind == yaml.ScalarNode && secret.Value != "" && redact(secret.Value) == secret.Value && !strings.ContainsAny(secret.Value, "<${") {
		return &config.Ref{Name: secret.Value}
	}
	ref := &config.Ref{Name: prefix + "-github-secret"}
	d.remarkf("githubConfigSecret", "is not printed: the config uses the Secret %s that ARC's chart made of it, "+
		"so copy that Secret before you uninstall the chart, which deletes it", ref.Name)
	return ref
}

// dockerInDocker puts the preset in the place of the chart's, whose volumes have other names.
func (d document) dockerInDocker(pool *config.Pool) {
	pool.Runner.DockerInDocker = &config.DockerInDocker{}
	pod := &pool.Backend.Kubernetes.PodTemplate.Spec
	pod.Containers = slices.DeleteFunc(pod.Containers, func(c corev1.Container) bool {
		if c.Name == "dind" {
			d.remarkf("containers.dind", "is not carried over: ARC ignores it in this mode too; set runner.dockerInDocker")
		}
		return c.Name == "dind"
	})
	rename := func(name *string) {
		*name = cmp.Or(map[string]string{"dind-sock": "docker-socket", "dind-externals": "externals"}[*name], *name)
	}
	for i := range pod.Volumes {
		rename(&pod.Volumes[i].Name)
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for i := range c.VolumeMounts {
			rename(&c.VolumeMounts[i].Name)
		}
	}
}

// kubeMode hands the work volume to the preset.
func (d document) kubeMode(k *config.Kubernetes, account string, mode config.KubeMode) {
	pod := &k.PodTemplate.Spec
	if pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, account); strings.HasSuffix(pod.ServiceAccountName, "-kube-mode") {
		d.remarkf("serviceAccountName", "%s goes when ARC's chart is uninstalled: leave the key out, and runnerd's chart makes one", pod.ServiceAccountName)
	}
	if mount := pod.AutomountServiceAccountToken; mount != nil && !*mount {
		d.remarkf("automountServiceAccountToken", "is not carried over: the container hooks need the token")
	}
	if pod.AutomountServiceAccountToken, k.KubeMode = nil, &mode; mode.NoVolume {
		if len(mode.WorkClaim.AccessModes) > 0 {
			d.remarkf("containerMode.kubernetesModeWorkVolumeClaim", "is not carried over: this mode makes no claim")
		}
		mode.WorkClaim = corev1.PersistentVolumeClaimSpec{}
		return
	}
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool {
		switch {
		case v.Name != workVolume:
			return false
		case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
			mode.WorkClaim = v.Ephemeral.VolumeClaimTemplate.Spec
		default:
			d.remarkf("volumes.work", "is not carried over: the container hooks need a claim for each runner, so set kubeMode.workClaim")
		}
		return true
	})
	runner := runnerOf(pod)
	runner.VolumeMounts = slices.DeleteFunc(runner.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == workVolume && m.MountPath == workPath })
}
