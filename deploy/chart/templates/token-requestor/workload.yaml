{{- if .Values.tokenRequestor.enabled }}
{{- $settings := include "flotilla.tokenRequestor" . | fromYaml }}
{{- $workload := dict "root" . "settings" $settings }}
{{- $args := list }}
{{- range $settings.allow }}
  {{- $args = append $args (print "--allow=" .) }}
{{- end }}
{{- range $settings.allowTarget }}
  {{- $args = append $args (print "--allow-target=" .) }}
{{- end }}
{{- with $settings.targetKubeconfigSecret }}
  {{- include "flotilla.mountSecret" (list $workload "target" .) }}
  {{- $args = append $args "--target-kubeconfig=/etc/flotilla/target/kubeconfig" }}
{{- end }}
{{ include "flotilla.workload" (set $workload "args" $args) }}
{{- end }}
