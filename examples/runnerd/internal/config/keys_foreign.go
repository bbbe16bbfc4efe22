package config

import "reflect"

// foreignKeys says what takes the place of other tools' keys, by the section in which people write them.
var foreignKeys = map[reflect.Type]map[string]string{
	reflect.TypeFor[File](): {
		"githubConfigUrl": importHint, "apiVersion": importHint, "USER-SUPPLIED VALUES": importHint, "agent": importHint,
		"maxRunners": "use max, in a pool", "minRunners": "use min, in a pool",
	},
	reflect.TypeFor[Pool](): {
		"maxRunners": "use max", "maxReplicas": "use max", "minRunners": "use min", "minReplicas": "use min",
		"replicas": "use min and max", "replicaCount": "use min and max",
		"resources": resourcesHint, "template": "use backend.kubernetes.podTemplate",
		"containerMode":   "use runner.dockerInDocker, or backend.kubernetes.kubeMode",
		"githubConfigUrl": "use provider.github.url", "githubConfigSecret": "use provider.github.tokenSecret",
		"runnerGroup": "use provider.github.group", "runnerScaleSetName": "use provider.github.scaleSet",
	},
	reflect.TypeFor[GitHub](): {
		"githubConfigUrl": "use url", "githubConfigSecret": "use tokenSecret", "runnerGroup": "use group", "runnerScaleSetName": "use scaleSet",
	},
	reflect.TypeFor[Runner]():    {"resources": resourcesHint, "dind": "use dockerInDocker", "imagePullSecrets": "use backend.kubernetes.pullSecrets"},
	reflect.TypeFor[Container](): {"resources": "use cpu and memory"},
	reflect.TypeFor[Kubernetes](): {
		"template": "use podTemplate", "imagePullSecrets": "use pullSecrets", "imagePullPolicy": "use pullPolicy", "resources": resourcesHint,
	},
}

const (
	importHint    = "this looks like another tool's file, which runnerd import converts"
	resourcesHint = "use runner.cpu and runner.memory, or resources on the container named runner in backend.kubernetes.podTemplate"
)
