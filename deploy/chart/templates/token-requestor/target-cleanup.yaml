{{- $settings := include "flotilla.tokenRequestor" . | fromYaml }}
{{- if and $settings.enabled $settings.cleanup (not $settings.targetKubeconfigSecret) }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-token-requestor-target-cleanup")) }}
rules:
  # Only for requests that set flotilla/cleanup. It deletes only what it created.
  - apiGroups: [""]
    resources: [serviceaccounts, secrets]
    verbs: [delete]
{{- end }}
