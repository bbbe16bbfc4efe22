# runnerd's config, as a mapping or as text: --set-file config=runnerd.yaml.
# The chart fills in listen, auth and elector, and a service account for kubeMode.
# A change is applied with no restart, unless its key needs one.
config:

image:
  repository: ghcr.io/runnerkit/runnerd
  # Default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2

# A Secret that is mounted at /run/secrets/runnerd. Its key api-token guards the API.
# By default the chart makes one, with a random token. Name your own under Argo CD,
# which would make a new token at each sync.
existingSecret: ""

# A claim for stateDir, which holds the history. It needs replicas: 1.
# Without one the history ends with the pod; the daemon's state is in a ConfigMap.
existingClaim: ""

rbac:
  create: true
  # Namespaces that the config no longer names, where a pool has yet to drain.
  # helm upgrade keeps those of the previous config by itself.
  extraNamespaces: []
serviceAccount:
  annotations: {}

# Makes helm uninstall wait until every pool has drained. Give it --timeout for your longest job.
drainOnUninstall: true

podDisruptionBudget: {enabled: true}
# These two need the Prometheus Operator.
podMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}

# With every request and limit, a quota admits the pod and a LimitRange adds nothing.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: 500m, memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
env: []
envFrom: []
volumes: []
volumeMounts: []
