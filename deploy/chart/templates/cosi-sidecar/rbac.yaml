{{- if .Values.cosiSidecar.enabled }}
{{- range $settings := include "flotilla.cosiSidecars" . | fromYamlArray }}
---
{{ include "flotilla.account" $settings }}
---
{{ include "flotilla.role" (list $settings "ClusterRole" (print $.Release.Name "-" $settings.name)) }}
rules:
  # Follows them, and keeps their finalizers and the record of each call to the driver.
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets, bucketclaims]
    verbs: [get, list, watch, update]
  # Likewise, and a deleted Bucket takes its accesses with it.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketaccesses]
    verbs: [get, list, watch, update, delete]
  # Says what is ready and granted.
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets/status, bucketclaims/status, bucketaccesses/status]
    verbs: [update]
  # An access's driver, parameters and options.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketaccessclasses]
    verbs: [list, watch]
  # An imported Bucket inherits its class's parameters.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses]
    verbs: [get]
  # The credentials. Only Secrets with its label are watched. Without list and watch they are polled.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # Says why a bucket or an access waits.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "flotilla.role" (list $settings "Role" $settings.name) }}
rules:
  {{- include "flotilla.electionRule" $ | nindent 2 }}
{{- end }}
{{- end }}
