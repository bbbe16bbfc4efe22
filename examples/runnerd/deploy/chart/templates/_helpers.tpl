{{- define "runnerd.name" -}}
{{ ternary .Release.Name (printf "%s-runnerd" .Release.Name) (contains "runnerd" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "runnerd.labels" -}}
app.kubernetes.io/name: {{ include "runnerd.name" . }}
{{- end }}

{{- define "runnerd.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "runnerd.secret" -}}
{{ .Values.existingSecret | default (include "runnerd.name" .) }}
{{- end }}

{{- define "runnerd.podSecurity" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "runnerd.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "runnerd.placement" -}}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The config file. Text keeps its comments, unless the chart has to edit it. */}}
{{- define "runnerd.config" -}}
{{- $given := required "config is required: give runnerd's config in the values, or with --set-file config=runnerd.yaml" .Values.config }}
{{- $verbatim := kindIs "string" $given }}
{{- $config := deepCopy $given }}
{{- if $verbatim }}
  {{- $config = fromYaml $given }}
  {{- with $config.Error }}{{ fail (print "config is not valid YAML: " .) }}{{ end }}
  {{- $verbatim = not (regexMatch "(?m)^(\\{|\\.\\.\\.|---)" $given) }}
{{- end }}
{{- if not (hasSuffix ":8080" ($config.listen | default ":8080")) }}{{ fail "config.listen must be on port 8080: leave it out" }}{{ end }}
{{- range $pool := $config.pools }}
  {{- range $backend := $pool.backends | default (list ($pool.backend | default dict)) }}
    {{- $k := $backend.kubernetes | default dict }}
    {{- if and (hasKey $k "kubeMode") (ne (toString $k.kubeMode) "false") (not (dig "podTemplate" "spec" "serviceAccountName" "" $k)) }}
      {{- $_ := merge $k (dict "podTemplate" (dict "spec" (dict "serviceAccountName" (print (include "runnerd.name" $) "-jobs")))) }}
      {{- $verbatim = false }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $added := dict }}
{{- $defaults := dict "name" .Release.Name "listen" ":8080" "auth" (dict "tokenFile" "/run/secrets/runnerd/api-token") "elector" (dict "kubernetes" dict) }}
{{- range $key, $value := $defaults }}
  {{- if not (hasKey $config $key) }}{{ $_ := set $added $key $value }}{{ end }}
{{- end }}
{{- ternary (trim (toString $given)) (toYaml $config) $verbatim }}
{{- with $added }}
{{ toYaml . }}
{{- end }}
{{- end }}
