{{/* Takes settings. */}}
{{- define "flotilla.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
  {{- with .serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/*
A binding to the account, and then its role up to the rules, which the caller adds.
Takes settings, Role or ClusterRole, and the name of both.

The comment above each rule becomes its reason in docs/operating/permissions.md.
*/}}
{{- define "flotilla.role" -}}
{{- $settings := index . 0 -}}
{{- $kind := index . 1 -}}
{{- $name := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "flotilla.roleMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $settings.name }}, namespace: {{ $settings.namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "flotilla.roleMetadata" . }}
{{- end -}}

{{- define "flotilla.roleMetadata" -}}
metadata:
  name: {{ index . 2 }}
  {{- if eq (index . 1) "Role" }}
  namespace: {{ (first .).namespace | quote }}
  {{- end }}
  labels:
    {{- include "flotilla.labels" (first .) | nindent 4 }}
{{- end -}}

{{- define "flotilla.electionRule" -}}
# Leader election.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
{{- end -}}
