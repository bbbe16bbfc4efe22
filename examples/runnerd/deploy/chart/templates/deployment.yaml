{{- $name := include "runnerd.name" . }}
{{- $config := include "runnerd.config" . | fromYaml }}
{{- $webhooks := regexFind "[0-9]+$" ($config.webhookListen | default "") }}
{{- if and .Values.existingClaim (gt (int .Values.replicas) 1) }}
{{- fail "existingClaim needs replicas: 1; for more replicas, keep the history in PostgreSQL" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.replicas }}
  # No surge, for which a quota that the runners fill has no room.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: { {{- include "runnerd.labels" . -}} }
  template:
    metadata:
      labels:
        {{- include "runnerd.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # Of the keys that a reload cannot change.
        checksum/restart: {{ omit $config "pools" "budgets" "auth" | toJson | sha256sum | trunc 16 | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        {{- include "runnerd.podSecurity" . | nindent 8 }}
        {{- if .Values.existingClaim }}
        fsGroup: 65532
        # Or each start would open the history's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        {{- end }}
      {{- with include "runnerd.placement" . }}{{ trim . | nindent 6 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { {{- include "runnerd.labels" . -}} }
      containers:
        - name: runnerd
          image: {{ include "runnerd.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --watch, --config, /etc/runnerd/runnerd.yaml, --log-format, json]
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/runnerd}
            # For runnerd status and the like, under kubectl exec.
            - {name: RUNNERD_TOKEN_FILE, value: /run/secrets/runnerd/api-token}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- with $webhooks }}
            - {name: webhooks, containerPort: {{ . }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "runnerd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/runnerd, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/runnerd, readOnly: true}
            - {name: state, mountPath: /var/lib/runnerd}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: secrets
          secret: {secretName: {{ include "runnerd.secret" . }}}
        - name: state
          {{- with .Values.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: { {{- include "runnerd.labels" . -}} }
spec:
  selector: { {{- include "runnerd.labels" . -}} }
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- with $webhooks }}
    - {name: webhooks, port: {{ . }}, targetPort: webhooks}
    {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { {{- include "runnerd.labels" . -}} }
{{- end }}
