{{- $name := include "runnerd.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if .Values.rbac.create }}
{{- $own := .Release.Namespace }}
{{- $needs := dict }}
{{- include "runnerd.needs" (dict "needs" $needs "own" $own "config" (include "runnerd.config" . | fromYaml)) }}
{{- /* A pool that this upgrade drops has yet to drain. */}}
{{- with (lookup "v1" "ConfigMap" $own $name).data }}
  {{- include "runnerd.needs" (dict "needs" $needs "own" $own "config" (get . "runnerd.yaml" | fromYaml)) }}
{{- end }}
{{- range .Values.rbac.extraNamespaces }}{{ include "runnerd.need" (dict "needs" $needs "namespace" . "what" "runners") }}{{ end }}
{{- range $namespace, $whats := $needs }}
{{- $elsewhere := ne $namespace $own }}
{{- $role := ternary (print $name "." $own) $name $elsewhere }}
{{- $in := ternary (print "\n  namespace: " (quote $namespace)) "" $elsewhere }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}{{ $in }}
rules:
  {{- if has "runners" $whats }}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete, get, list]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  {{- end }}
  {{- if has "protect" $whats }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if has "caches" $whats }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, delete, get, list]}
  {{- end }}
  {{- if has "review" $whats }}
  - {apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if has "lead" $whats }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, update]}
  {{- end }}
  {{- range $whats }}
  {{- if or (hasPrefix "configmaps/" .) (and (hasPrefix "secrets/" .) (not (has "runners" $whats))) }}
  - {apiGroups: [""], resources: [{{ dir . }}], resourceNames: [{{ base . | quote }}], verbs: [get]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}{{ $in }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}{{ if $elsewhere }}, namespace: {{ quote $own }}{{ end }}}
{{- if has (print "hooks/" $name "-jobs") $whats }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-jobs{{ $in }}
{{- end }}
{{- if has "review" $whats }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}-jobs{{ $in }}
rules:
  {{- ($.Files.Get "files/hooks-role.yaml" | fromYaml).rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}-jobs{{ $in }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}-jobs}
subjects:
  {{- range $whats }}
  {{- if hasPrefix "hooks/" . }}
  - {kind: ServiceAccount, name: {{ base . | quote }}}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
