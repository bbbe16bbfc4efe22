# What the runner's container hooks need. Bind it to the runners' service account.
# A job can use these rights, so keep nothing else in the runners' namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runnerkit-hooks
rules:
  - apiGroups: [""]
    resources: [pods, secrets]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get, list, watch]
  # Container steps. Drop this rule with NoVolume.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, list]
