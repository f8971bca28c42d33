{{/*
One Deployment's settings, as YAML: `common`, and over it each map of `layers`, key by key.
Takes root, binary, layers, and a name where it differs from the binary's.
*/}}
{{- define "flotilla.settings" -}}
{{- $settings := dict -}}
{{- range $layer := prepend .layers .root.Values.common -}}
  {{- range $key, $value := $layer -}}
    {{- $_ := set $settings $key $value -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $settings "binary" .binary -}}
{{- $_ = set $settings "name" (.name | default .binary) -}}
{{- $_ = set $settings "namespace" ($settings.namespace | default .root.Release.Namespace) -}}
{{- $_ = set $settings "release" .root.Release.Name -}}
{{- toYaml $settings -}}
{{- end -}}

{{- define "flotilla.auditManager" -}}
{{ include "flotilla.settings" (dict "root" . "binary" "audit-manager" "layers" (list .Values.auditManager)) }}
{{- end -}}

{{- define "flotilla.tokenRequestor" -}}
{{ include "flotilla.settings" (dict "root" . "binary" "token-requestor" "layers" (list .Values.tokenRequestor)) }}
{{- end -}}

{{- define "flotilla.cosiController" -}}
{{ include "flotilla.settings" (dict "root" . "binary" "cosi-controller" "layers" (list .Values.cosiController)) }}
{{- end -}}

{{/* `needs` says what a controller lacks before it can run. */}}
{{- define "flotilla.scanOperator" -}}
{{- $settings := include "flotilla.settings" (dict "root" . "binary" "scan-operator" "layers" (list .Values.scanOperator)) | fromYaml -}}
{{- $hasStore := or $settings.s3.endpoint .Values.scanOperator.envFrom -}}
{{- range $settings.env -}}
  {{- $hasStore = or $hasStore (eq .name "S3_ENDPOINT") -}}
{{- end -}}
{{- if not $hasStore -}}
  {{- $_ := set $settings "needs" "an S3 store: set scanOperator.s3.endpoint, .bucket and .keySecret" -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{/* A list, with an entry for each driver. */}}
{{- define "flotilla.cosiSidecars" -}}
{{- $none := dict "default" (dict "needs" "a COSI driver: set cosiSidecar.drivers.default.container or .endpoint") -}}
{{- $sidecars := list -}}
{{- range $key, $driver := .Values.cosiSidecar.drivers | default $none -}}
  {{- $name := eq $key "default" | ternary "cosi-sidecar" (print "cosi-sidecar-" $key) -}}
  {{- $layers := list (omit $.Values.cosiSidecar "drivers") $driver -}}
  {{- $sidecars = append $sidecars (include "flotilla.settings" (dict "root" $ "binary" "cosi-sidecar" "name" $name "layers" $layers) | fromYaml) -}}
{{- end -}}
{{- toYaml $sidecars -}}
{{- end -}}

{{/* A list of the settings of every enabled Deployment. */}}
{{- define "flotilla.enabled" -}}
{{- $all := list -}}
{{- range $key := list "auditManager" "tokenRequestor" "cosiController" "scanOperator" -}}
  {{- if (get $.Values $key).enabled -}}
    {{- $all = append $all (include (print "flotilla." $key) $ | fromYaml) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.cosiSidecar.enabled -}}
  {{- $all = concat $all (include "flotilla.cosiSidecars" . | fromYamlArray) -}}
{{- end -}}
{{- toYaml $all -}}
{{- end -}}

{{/* Takes the root and a binary. */}}
{{- define "flotilla.image" -}}
{{- $root := first . -}}
{{ $root.Values.image.registry | trimSuffix "/" }}/{{ last . }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end -}}

{{/* These two take settings. */}}
{{- define "flotilla.selector" -}}
app.kubernetes.io/name: {{ .name }}
app.kubernetes.io/instance: {{ .release | quote }}
{{- end -}}

{{- define "flotilla.labels" -}}
{{ include "flotilla.selector" . }}
app.kubernetes.io/part-of: flotilla
{{- end -}}
