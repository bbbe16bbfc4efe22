package importer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

// agentPool is the spec of that kind, of the HCP Terraform Operator.
type agentPool struct {
	Name         string `json:"name"`
	Organization string `json:"organization"`
	Token        struct {
		Secret keyRef `json:"secretKeyRef"`
	} `json:"token"`
	Deployment struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
		Replicas    *int              `json:"replicas"`
		Spec        corev1.PodSpec    `json:"spec"`
	} `json:"agentDeployment"`
	Autoscaling *struct {
		Min             int  `json:"minReplicas"`
		Max             *int `json:"maxReplicas"`
		CooldownSeconds int  `json:"cooldownPeriodSeconds"`
		Cooldown        struct {
			ScaleDown int `json:"scaleDownSeconds"`
		} `json:"cooldownPeriod"`
	} `json:"autoscaling"`
}

func (d document) agentPool(a agentPool) {
	k := d.backend()
	t := &config.Terraform{Organization: a.Organization, AgentPool: config.AgentPool{AgentPool: a.Name, Create: true}}
	t.TokenSecret = &config.Ref{Name: a.Token.Secret.Name, Key: a.Token.Secret.Key}
	pool := config.Pool{Name: cmp.Or(d.name, a.Name), Provider: config.Provider{Terraform: t}, Backend: config.Backend{Kubernetes: k}, Reusable: true}
	if scaling := a.Autoscaling; scaling != nil {
		d.limits(&pool, "maxReplicas", scaling.Min, scaling.Max)
		pool.ScaleDownDelay = seconds(cmp.Or(scaling.Cooldown.ScaleDown, scaling.CooldownSeconds))
	} else {
		replicas := cmp.Or(a.Deployment.Replicas, new(1))
		d.limits(&pool, "replicas", *replicas, replicas)
	}

	k.PodTemplate.Labels, k.PodTemplate.Annotations, k.PodTemplate.Spec = a.Deployment.Labels, a.Deployment.Annotations, a.Deployment.Spec
	pod := &k.PodTemplate.Spec
	if len(pod.Containers) > 0 && !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == config.RunnerContainer }) {
		i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "tfc-agent" })
		pod.Containers[max(i, 0)].Name = config.RunnerContainer
	}
	agent := runnerOf(pod)
	d.dropVariables(agent, "TFC_AGENT_TOKEN", "TFC_AGENT_NAME")
	if single, found := takeVariable(agent, "TFC_AGENT_SINGLE"); found {
		pool.Reusable = single.Value != "true"
	}
	address, _ := takeVariable(agent, "TFC_ADDRESS")
	if t.Address = address.Value; t.Address == "" {
		d.remarkf("", "the operator's address is not in this object: for Terraform Enterprise, set provider.terraform.address")
	}
	d.add(pool)
}
