{{- $settings := include "flotilla.tokenRequestor" . | fromYaml }}
{{- if and $settings.enabled (not $settings.targetKubeconfigSecret) }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-token-requestor-target")) }}
rules:
  # Creates and labels the accounts, and notices when one is deleted.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create, patch]
  # The tokens. This reaches every account, so --allow limits what a Secret may ask for.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  # Checks that a delivered token still works.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
{{- end }}
