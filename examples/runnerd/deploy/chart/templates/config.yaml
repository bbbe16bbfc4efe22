{{- $name := include "runnerd.name" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  runnerd.yaml: |
    {{- include "runnerd.config" . | nindent 4 }}
{{- if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  api-token: {{ dig "data" "api-token" (randAlphaNum 48 | b64enc) (lookup "v1" "Secret" .Release.Namespace $name) }}
{{- end }}
