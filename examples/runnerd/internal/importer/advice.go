package importer

import (
	"regexp"
	"slices"
	"strings"
)

// noSetting matches the keys that a tool or the cluster writes, and no user.
var noSetting = regexp.MustCompile(`^(apiVersion|kind|status|(USER-SUPPLIED|COMPUTED) VALUES|` +
	`metadata\.(uid|resourceVersion|generation|creationTimestamp|managedFields|finalizers|selfLink|ownerReferences))$`)

// advice is by keys, with spaces between them. The last key of a path that has any counts.
var advice = map[string]string{
	"listenerTemplate listenerMetrics autoscalingListener": "there is no listener pod; runnerd's chart places the daemon, which serves /metrics",
	"controllerServiceAccount rbac":                        "runnerd's chart grants the daemon its rights",
	"keyVault vaultConfig":                                 "copy the credential into a Kubernetes Secret, and name that in tokenSecret",
	"labels annotations resourceMeta ephemeralRunnerMetadata podLabels jobLabels jobAnnotations": "put those that the runners need under podTemplate.metadata",
	"kubernetesModeAdditionalRoleRules": "grant them to the runners' service account yourself",
	"runnerMountPath":                   "runnerd gives the runners the CA itself, and sets NODE_EXTRA_CA_CERTS",
	"credentialSecretRef":               "put the proxy's URL with its password in a Secret, and name that in network.proxySecret in place of network.proxy",
	"scaleUpTriggers":                   "runnerd polls for jobs; to react at once, set provider.github.webhook and point GitHub's webhook at it",
	"scheduledOverrides":                "write it as the pool's schedule",
	"metrics capacityReservations":      "runnerd starts a runner for each queued job; set spare or utilization for more",
	"agentTokens":                       "runnerd makes a token for each agent; delete these once the old agents are gone",
	"deletionPolicy":                    "runnerd never deletes an agent pool; set this to retain before you delete the AgentPool",
	"targetWorkspaces":                  "runnerd counts the runs of every workspace that uses the agent pool",
	"scaleUpSeconds":                    "runnerd scales up at once",
	"persistence efsVolumeHandle efsMountOptions providerCache moduleCache binaryCache": "for a cache, add a volume with cache: true under runner.volumes",
	"nameOverride fullnameOverride strategy selector podDisruptionBudget":               "runnerd names and replaces the runners itself; protectBusy guards them from node autoscalers",
	"terminationGracePeriodSeconds shutdownMode":                                        "a runner always finishes its job; stopGrace limits the wait",
	"task worker controller docker":                                                     "each agent runs its task in its own pod, with the local driver; shape that pod in podTemplate",
	"allowMetadataService restrictMetadataService":                                      "use a NetworkPolicy for the runners' pods",
	"chart chartRef interval install upgrade uninstall dependsOn":                       "it belongs to the old release",
	"valuesFrom": "import what helm get values prints, which has these too",
}

// adviceOn says what to do about a key that is not carried over, or "" if it is no setting.
func adviceOn(path string) string {
	if noSetting.MatchString(path) {
		return ""
	}
	keys := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' })
	for _, key := range slices.Backward(keys) {
		for covered, text := range advice {
			if slices.Contains(strings.Fields(covered), key) {
				return text
			}
		}
	}
	return "runnerd has no such setting; if the runners need it, set it in podTemplate or runner.env"
}
