{{- if .Values.cosiController.enabled }}
{{- $settings := include "flotilla.cosiController" . | fromYaml }}
{{ include "flotilla.workload" (dict "root" . "settings" $settings) }}
{{- end }}
