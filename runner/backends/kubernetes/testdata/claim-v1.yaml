# A cache claim of pool "linux" of Manager "acme", made with the default settings and not yet bound.
metadata:
  name: linux-rk1db093c8821df-cache-tools
  labels:
    v1.runnerkit/owner: rk1db093c8821df
    v1.runnerkit/manager: acme
    v1.runnerkit/pool: linux
  annotations:
    v1.runnerkit/manager: acme
    v1.runnerkit/pool: linux
    v1.runnerkit/request: "f5ef9ead6c80e14f"
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
status:
  phase: Pending
