# runnerd with two replicas, of which one leads, and its runners in the same namespace.
# Set the image and the URL below. docs/runnerd.md has the steps.
apiVersion: v1
kind: ConfigMap
metadata:
  name: runnerd
data:
  runnerd.yaml: |
    name: acme
    listen: ":8080"
    auth: {tokenFile: /run/secrets/runnerd/api-token}
    elector: {kubernetes: {}}
    pools:
      - name: linux
        max: 20
        provider:
          github: {url: "https://github.com/acme", tokenFile: /run/secrets/runnerd/github-token}
        backend:
          kubernetes: {}
        runner: {cpu: 1, memory: 2Gi}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: runnerd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runnerd
rules:
  # protectBusy also needs patch on pods, and a cache volume needs create and get
  # on persistentvolumeclaims.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: runnerd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: runnerd}
subjects:
  - {kind: ServiceAccount, name: runnerd}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnerd
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: runnerd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: runnerd}
    spec:
      serviceAccountName: runnerd
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: runnerd}
      containers:
        - name: runnerd
          image: registry.example/runnerd:latest
          args: [run, --config, /etc/runnerd/runnerd.yaml, --log-format, json]
          env:
            # For runnerd status and the like, under kubectl exec.
            - {name: RUNNERD_TOKEN_FILE, value: /run/secrets/runnerd/api-token}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/runnerd, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/runnerd, readOnly: true}
      volumes:
        - name: config
          configMap: {name: runnerd}
        - name: secrets
          secret: {secretName: runnerd}
---
apiVersion: v1
kind: Service
metadata:
  name: runnerd
  labels: {app.kubernetes.io/name: runnerd}
spec:
  selector: {app.kubernetes.io/name: runnerd}
  ports:
    - {name: http, port: 8080, targetPort: http}
