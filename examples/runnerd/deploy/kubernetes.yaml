# runnerd with two replicas, of which one leads, and its runners in the same namespace.
# Set the image and the URL below. docs/runnerd.md has the steps.
# Made from the chart and manifests.values.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runnerd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: runnerd}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: runnerd
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: runnerd
data:
  runnerd.yaml: |
    name: acme
    pools:
      - name: linux
        max: 20
        provider:
          github: {url: "https://github.com/acme", tokenFile: /run/secrets/runnerd/github-token}
        backend:
          kubernetes:
            # With no limit of its own, a LimitRange's default could fall below the request.
            podTemplate: {spec: {containers: [{name: runner, resources: {limits: {cpu: 1}}}]}}
        runner: {cpu: 1, memory: 2Gi}
    auth:
      tokenFile: /run/secrets/runnerd/api-token
    elector:
      kubernetes: {}
    listen: :8080
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runnerd
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete, get, list]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: runnerd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: runnerd}
subjects:
  - {kind: ServiceAccount, name: runnerd}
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
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnerd
spec:
  replicas: 2
  # No surge, for which a quota that the runners fill has no room.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: runnerd}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: runnerd
      annotations:
        # Of the keys that a reload cannot change.
        checksum/restart: "52febb8e65fd38e6"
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
          imagePullPolicy: IfNotPresent
          args: [run, --watch, --config, /etc/runnerd/runnerd.yaml, --log-format, json]
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/runnerd}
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
            limits:
              cpu: 500m
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/runnerd, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/runnerd, readOnly: true}
            - {name: state, mountPath: /var/lib/runnerd}
      volumes:
        - name: config
          configMap: {name: runnerd}
        - name: secrets
          secret: {secretName: runnerd}
        - name: state
          emptyDir: {}
