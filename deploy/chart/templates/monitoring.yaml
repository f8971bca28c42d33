{{- $monitoring := .Values.monitoring }}
{{- $own := include "flotilla.labels" (dict "name" "flotilla" "release" .Release.Name) | fromYaml }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" (merge $own $monitoring.labels) }}
{{- if $monitoring.serviceMonitor }}
{{- $namespaces := list .Release.Namespace }}
{{- range include "flotilla.enabled" . | fromYamlArray }}
  {{- $namespaces = append $namespaces .namespace }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: {{ uniq $namespaces | toJson }}
  selector:
    matchLabels:
      app.kubernetes.io/part-of: flotilla
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - port: metrics
      interval: {{ $monitoring.interval }}
{{- end }}
{{- if $monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- /* A controller that is not meant to run would set off the alert on its absence. */}}
  {{- $files := list "common" }}
  {{- range include "flotilla.enabled" . | fromYamlArray }}
    {{- if not (or .needs (eq (toString .replicas) "0")) }}
      {{- $files = append $files .binary }}
    {{- end }}
  {{- end }}
  groups:
    {{- range uniq $files }}
    {{- ($.Files.Get (printf "files/alerts/%s.yaml" .) | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (print .Release.Name "-dashboard") "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  flotilla.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
