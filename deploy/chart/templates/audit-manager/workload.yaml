{{- if .Values.auditManager.enabled }}
{{- $settings := include "flotilla.auditManager" . | fromYaml }}
{{- $workload := dict "root" . "settings" $settings }}
{{- $args := list }}
{{- if $settings.policyReports.enabled }}
  {{- $args = append $args "--policy-reports" }}
{{- end }}
{{- if ($settings.openReports).enabled }}
  {{- $args = append $args "--open-reports" }}
{{- end }}
{{- with $settings.policyKinds }}
  {{- $args = append $args (print "--policy-kinds=" (join "," .)) }}
{{- end }}
{{- with $settings.export }}
  {{- if .enabled }}
    {{- $args = concat $args (list "--enable-violation-export" (print "--audit-connection=" .connection) (print "--audit-channel=" .channel)) }}
  {{- end }}
{{- end }}
{{- with $settings.externalData.clientCertificateSecret }}
  {{- include "flotilla.mountSecret" (list $workload "client" .) }}
  {{- $args = append $args "--cert-dir=/etc/flotilla/client" }}
{{- end }}
{{ include "flotilla.workload" (set $workload "args" $args) }}
{{- end }}
