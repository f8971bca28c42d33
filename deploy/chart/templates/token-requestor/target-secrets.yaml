{{- $settings := include "flotilla.tokenRequestor" . | fromYaml }}
{{- if and $settings.enabled $settings.targetSecrets (not $settings.targetKubeconfigSecret) }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-token-requestor-target-secrets")) }}
rules:
  # Only for requests that name a target Secret, within --allow-target.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
{{- end }}
