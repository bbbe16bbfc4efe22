# A draining runner of pool "linux" of Manager "acme", in the first stored format.
metadata:
  name: linux-rk1db093c8821df-abcd2345
  creationTimestamp: "2026-01-01T10:00:00Z"
  deletionTimestamp: "2026-01-01T12:00:01Z"
  deletionGracePeriodSeconds: 3601
  labels:
    v1.runnerkit/owner: rk1db093c8821df
  annotations:
    v1.runnerkit/labels: '{"revision":"r1","job":"job-1","stopGrace":3600000000000,"metadata":{"team":"infra"}}'
    v1.runnerkit/port: "8443"
spec:
  nodeName: node-1
  containers:
    - {name: runner, image: "agent:1"}
status:
  phase: Running
  podIP: 10.0.0.7
  containerStatuses:
    - name: runner
      state: {running: {startedAt: "2026-01-01T10:00:05Z"}}
