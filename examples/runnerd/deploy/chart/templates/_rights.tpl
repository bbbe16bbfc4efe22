{{/* Adds to .needs, which is by namespace, that .namespace needs .what. */}}
{{- define "runnerd.need" -}}
{{- $_ := set .needs .namespace (append (get .needs .namespace | default list) .what | uniq) }}
{{- end }}

{{/* Notes each Secret and ConfigMap that .node names. One with no namespace is in .home. */}}
{{- define "runnerd.needRefs" -}}
{{- if kindIs "slice" .node }}
  {{- range .node }}{{ include "runnerd.needRefs" (dict "needs" $.needs "home" $.home "node" .) }}{{ end }}
{{- else if kindIs "map" .node }}
  {{- range $key, $value := omit .node "podTemplate" "kubeMode" }}
    {{- if and (regexMatch "^secret$|Secret$|ConfigMap$" $key) (kindIs "map" $value) (kindIs "string" (get (ternary $value dict (kindIs "map" $value)) "name")) $value.name }}
      {{- $what := print (ternary "configmaps/" "secrets/" (hasSuffix "ConfigMap" $key)) $value.name }}
      {{- include "runnerd.need" (dict "needs" $.needs "namespace" ($value.namespace | default $.home) "what" $what) }}
    {{- else }}
      {{- include "runnerd.needRefs" (dict "needs" $.needs "home" $.home "node" $value) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Fills .needs with what .config needs. .own is the release's namespace. */}}
{{- define "runnerd.needs" -}}
{{- $needs := .needs }}
{{- $own := .own }}
{{- include "runnerd.needRefs" (dict "needs" $needs "home" $own "node" (omit .config "pools")) }}
{{- $elector := .config.elector | default dict }}
{{- if hasKey $elector "kubernetes" }}
  {{- include "runnerd.need" (dict "needs" $needs "namespace" (($elector.kubernetes).namespace | default $own) "what" "lead") }}
{{- end }}
{{- range $pool := .config.pools }}
  {{- $home := "" }}
  {{- range $backend := $pool.backends | default (list ($pool.backend | default dict)) }}
    {{- if and (hasKey $backend "kubernetes") (not ($backend.kubernetes).kubeconfig) }}
      {{- $k := $backend.kubernetes | default dict }}
      {{- $namespace := $k.namespace | default $own }}
      {{- $home = $home | default $namespace }}
      {{- $whats := list "runners" }}
      {{- if $k.protectBusy }}{{ $whats = append $whats "protect" }}{{ end }}
      {{- range concat (($pool.runner).volumes | default list) (($backend.runner).volumes | default list) }}
        {{- if .cache }}{{ $whats = append $whats "caches" }}{{ end }}
      {{- end }}
      {{- if and (hasKey $k "kubeMode") (ne (toString $k.kubeMode) "false") }}
        {{- $whats = concat $whats (list "review" (print "hooks/" $k.podTemplate.spec.serviceAccountName)) }}
      {{- end }}
      {{- range $whats }}{{ include "runnerd.need" (dict "needs" $needs "namespace" $namespace "what" .) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- include "runnerd.needRefs" (dict "needs" $needs "home" ($home | default $own) "node" $pool) }}
{{- end }}
{{- end }}
