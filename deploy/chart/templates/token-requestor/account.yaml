{{- if .Values.tokenRequestor.enabled }}
{{ include "flotilla.account" (include "flotilla.tokenRequestor" . | fromYaml) }}
{{- end }}
