{{- if .Values.cosiController.enabled }}
{{- $settings := include "flotilla.cosiController" . | fromYaml }}
{{ include "flotilla.account" $settings }}
---
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-cosi-controller")) }}
rules:
  # Follows claims, and keeps their finalizer and last error.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims]
    verbs: [get, list, watch, update]
  # Names the claim's Bucket.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims/status]
    verbs: [update]
  # Makes or binds a Bucket for each claim, and deletes it with the claim.
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets]
    verbs: [get, list, watch, create, update, delete]
  # A new Bucket copies its class.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses]
    verbs: [list, watch]
  # Says why a claim waits.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "flotilla.role" (list $settings "Role" "cosi-controller") }}
rules:
  {{- include "flotilla.electionRule" . | nindent 2 }}
{{- end }}
