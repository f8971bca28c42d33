{{- if .Values.scanOperator.enabled }}
{{- $settings := include "flotilla.scanOperator" . | fromYaml }}
{{- $env := include "flotilla.scanVariables" . | fromYaml }}
{{ include "flotilla.workload" (dict "root" . "settings" $settings "env" $env) }}
{{- with $settings.config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scan-operator
  namespace: {{ $settings.namespace | quote }}
  labels:
    {{- include "flotilla.labels" $settings | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}

{{- define "flotilla.scanVariables" -}}
LURKER_IMAGE: {value: {{ include "flotilla.image" (list . "lurker") | quote }}}
LURKER_PULL_POLICY: {value: {{ .Values.image.pullPolicy }}}
{{- with .Values.scanOperator.s3 }}
{{- if .endpoint }}
S3_ENDPOINT: {value: {{ quote .endpoint }}}
S3_USE_SSL: {value: {{ quote .tls }}}
S3_BUCKET: {value: {{ required "scanOperator.s3.bucket must be set along with the endpoint" .bucket | quote }}}
{{- with .port }}
S3_PORT: {value: {{ quote . }}}
{{- end }}
{{- end }}
{{- if .keySecret }}
MINIO_ACCESS_KEY: {valueFrom: {secretKeyRef: {name: {{ quote .keySecret }}, key: accesskey}}}
MINIO_SECRET_KEY: {valueFrom: {secretKeyRef: {name: {{ quote .keySecret }}, key: secretkey}}}
{{- end }}
{{- with .authType }}
S3_AUTH_TYPE: {value: {{ . }}}
{{- end }}
{{- end }}
{{- end }}
