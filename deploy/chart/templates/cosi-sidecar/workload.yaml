{{- if .Values.cosiSidecar.enabled }}
{{- range $settings := include "flotilla.cosiSidecars" . | fromYamlArray }}
{{- $endpoint := $settings.endpoint | default "unix:///var/lib/cosi/cosi.sock" }}
{{- $workload := dict "root" $ "settings" $settings }}
{{- $args := list (print "--driver-addr=" $endpoint) }}

{{- with $settings.caSecret }}
  {{- include "flotilla.mountSecret" (list $workload "driver-ca" .) }}
  {{- $args = append $args "--driver-ca=/etc/flotilla/driver-ca/ca.crt" }}
{{- end }}
{{- with $settings.clientCertificateSecret }}
  {{- include "flotilla.mountSecret" (list $workload "client" .) }}
  {{- $args = concat $args (list "--driver-cert=/etc/flotilla/client/tls.crt" "--driver-key=/etc/flotilla/client/tls.key") }}
{{- end }}

{{- if hasKey $settings "container" }}
  {{- $socket := dict "name" "socket" "mountPath" "/var/lib/cosi" }}
  {{- $driver := dict
    "name" "driver"
    "image" (include "flotilla.image" (list $ "cosi-driver"))
    "imagePullPolicy" $.Values.image.pullPolicy
    "resources" $settings.resources
    "terminationMessagePolicy" "FallbackToLogsOnError"
  }}
  {{- range $key, $value := $settings.container }}
    {{- $_ := set $driver $key $value }}
  {{- end }}
  {{- $security := mergeOverwrite (deepCopy ($settings.securityContext | default dict)) ($driver.securityContext | default dict) }}
  {{- $_ := set $driver "securityContext" $security }}
  {{- $_ = set $driver "env" (prepend ($driver.env | default list) (dict "name" "COSI_ENDPOINT" "value" $endpoint)) }}
  {{- $_ = set $driver "volumeMounts" (prepend ($driver.volumeMounts | default list) $socket) }}
  {{- $_ = set $workload "containers" (list $driver) }}
  {{- $_ = set $workload "volumeMounts" (list $socket) }}
  {{- $_ = set $workload "volumes" (list (dict "name" "socket" "emptyDir" dict)) }}
{{- end }}
---
{{ include "flotilla.workload" (set $workload "args" $args) }}
{{- end }}
{{- end }}
