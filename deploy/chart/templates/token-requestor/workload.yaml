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
{{- if and (hasKey $settings "allowTarget") (not $settings.allowTarget) }}
  {{- $args = append $args "--allow-target=none" }}
{{- end }}
{{- with $settings.targetKubeconfigSecret }}
  {{- if not $settings.allow }}
    {{- fail "tokenRequestor.allow has no default with targetKubeconfigSecret. Say which namespace's Secrets may ask for which accounts there, such as allow: [\"team-a=apps/*\"]" }}
  {{- end }}
  {{- include "flotilla.mountSecret" (list $workload "target" .) }}
  {{- $args = append $args "--target-kubeconfig=/etc/flotilla/target/kubeconfig" }}
{{- end }}
{{ include "flotilla.workload" (set $workload "args" $args) }}
{{- end }}
