{{- if .Values.drainOnUninstall }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "runnerd.name" . }}-uninstall
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: OnFailure
      serviceAccountName: {{ include "runnerd.name" . }}
      securityContext:
        {{- include "runnerd.podSecurity" . | nindent 8 }}
      {{- with include "runnerd.placement" . }}{{ trim . | nindent 6 }}{{ end }}
      containers:
        - name: uninstall
          image: {{ include "runnerd.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [uninstall, --config, /etc/runnerd/runnerd.yaml]
          env:
            - name: RUNNERD_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "runnerd.secret" . }}, key: api-token}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "runnerd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/runnerd, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "runnerd.name" . }}}
{{- end }}
