{{- $settings := include "flotilla.auditManager" . | fromYaml }}
{{- if and $settings.enabled ($settings.openReports).enabled }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-audit-manager-open-reports")) }}
rules:
  # Only with --open-reports.
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    verbs: [get, create, update, delete]
{{- end }}
