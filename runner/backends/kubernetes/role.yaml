# All that runnerkit needs, in the namespace of its runners. Bind it to the
# Manager's service account, never to that of the runners.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runnerkit
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # get redacts logs; list finds a Secret whose pod was never made.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, list]
  # Only events say why a volume cannot be mounted or a probe fails.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]

  # Each rule below serves one feature. Drop those that you do not use.

  # Protection from eviction, and stopping a runner apart from an injected container.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # Cache volumes that the pod template does not define.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get]
  # Making a cache claim anew that was never bound, once its settings are mended.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [delete]
  # An Event for each runner that fails.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The preflight's review of the runners' own account, as for kubeMode.
  - apiGroups: [authorization.k8s.io]
    resources: [localsubjectaccessreviews]
    verbs: [create]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
