{{- if .Values.scanOperator.enabled }}
{{- $settings := include "flotilla.scanOperator" . | fromYaml }}
{{- $env := include "flotilla.scanVariables" . | fromYaml }}
{{- if not (or $settings.needs $settings.envFrom) }}
  {{- $names := keys $env }}
  {{- range $settings.env }}
    {{- $names = append $names .name }}
  {{- end }}
  {{- if not (has "S3_BUCKET" $names) }}
    {{- fail "scan-operator's store needs a bucket: set scanOperator.s3.bucket" }}
  {{- end }}
  {{- if not (or (has "MINIO_ACCESS_KEY" $names) (has "MINIO_ROOT_USER" $names) (has "S3_AUTH_TYPE" $names)) }}
    {{- fail "scan-operator's store needs credentials: set scanOperator.s3.keySecret or .authType" }}
  {{- end }}
{{- end }}
{{- $args := list }}
{{- if ($settings.openReports).enabled }}
  {{- $args = append $args "--open-reports" }}
{{- end }}
{{ include "flotilla.workload" (dict "root" . "settings" $settings "env" $env "args" $args) }}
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
{{- /* A default is left out, since env would win over the same variable in envFrom. */}}
{{- range $name, $value := dict "S3_ENDPOINT" .endpoint "S3_PORT" .port "S3_BUCKET" .bucket "S3_AUTH_TYPE" .authType }}
{{- if $value }}
{{ $name }}: {value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- if eq (toString .tls) "false" }}
S3_USE_SSL: {value: "false"}
{{- end }}
{{- if .keySecret }}
MINIO_ACCESS_KEY: {valueFrom: {secretKeyRef: {name: {{ quote .keySecret }}, key: accesskey}}}
MINIO_SECRET_KEY: {valueFrom: {secretKeyRef: {name: {{ quote .keySecret }}, key: secretkey}}}
{{- end }}
{{- end }}
{{- end }}
