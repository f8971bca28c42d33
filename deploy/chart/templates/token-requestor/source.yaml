{{- if .Values.tokenRequestor.enabled }}
{{- $settings := include "flotilla.tokenRequestor" . | fromYaml }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-token-requestor-source")) }}
rules:
  # Follows the labelled Secrets, and writes their tokens. RBAC cannot narrow this to a label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  # Says why a request fails.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
{{ include "flotilla.role" (list $settings "Role" "token-requestor-election") }}
rules:
  {{- include "flotilla.electionRule" . | nindent 2 }}
{{- end }}
