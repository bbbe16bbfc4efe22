{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "runnerd.name" . }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels: { {{- include "runnerd.labels" . -}} }
  podMetricsEndpoints:
    - port: http
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "runnerd.name" . }}
  labels: {{ toJson .Values.prometheusRule.labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
