# The least that tf-runner needs: kubectl apply -n NAMESPACE -f rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tf-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tf-runner
rules:
  # Each runner's Secret has a new name, so resourceNames cannot narrow this.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # Saved plans, WriteOutputs and the kubernetes state backend need more:
  # - apiGroups: [""]
  #   resources: [secrets, configmaps]
  #   verbs: [get, list, create, update, delete]
  # - apiGroups: [coordination.k8s.io]
  #   resources: [leases]
  #   verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tf-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tf-runner}
subjects:
  - {kind: ServiceAccount, name: tf-runner}
