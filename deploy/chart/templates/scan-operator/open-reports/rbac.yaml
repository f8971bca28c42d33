{{- $settings := include "flotilla.scanOperator" . | fromYaml }}
{{- if and $settings.enabled ($settings.openReports).enabled }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-scan-operator-open-reports")) }}
rules:
  # Only with --open-reports.
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [get, list, watch, create, update, delete]
{{- end }}
