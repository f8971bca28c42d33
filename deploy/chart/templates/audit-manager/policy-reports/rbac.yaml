{{- $settings := include "flotilla.auditManager" . | fromYaml }}
{{- if and $settings.enabled $settings.policyReports.enabled }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-audit-manager-policy-reports")) }}
rules:
  # Only with --policy-reports.
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    verbs: [get, create, update, delete]
{{- end }}
