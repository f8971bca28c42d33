{{- $settings := include "flotilla.scanOperator" . | fromYaml }}
{{- if and $settings.enabled ($settings.config).discovery }}
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-scan-operator-discovery")) }}
rules:
  # Only with discovery: which namespaces have opted in.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # The Services to scan, and those behind an Ingress.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # Checks that a Service leads only to pods of its namespace.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # The hosts to scan, and which namespaces claim each.
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  # Keeps a schedule for each target.
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans]
    verbs: [create, patch, delete]
{{- end }}
