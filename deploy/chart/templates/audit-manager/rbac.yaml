{{- if .Values.auditManager.enabled }}
{{- $settings := include "flotilla.auditManager" . | fromYaml }}
{{ include "flotilla.account" $settings }}
---
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-audit-manager")) }}
rules:
  # A constraint may match any kind, Secrets included. Only the kinds that a policy names are read.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  # A Namespace that is newer than the list of them.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Tells an API group that was deleted from an aggregated one that answers 404.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get]
  # Reads a constraint again after a conflict.
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*"]
    verbs: [get]
  # The audit's results.
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*/status"]
    verbs: [patch]
  # How many violations each AuditException covers, and whether it is in force.
  - apiGroups: [audit.flotilla.dev]
    resources: [auditexceptions/status]
    verbs: [patch]
  # Violations, and audits that are incomplete.
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  # Each template's constraint CRD, where no Gatekeeper does the operation `generate`.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, patch]
  # Each template's status, where no Gatekeeper does the operation `status`.
  - apiGroups: [templates.gatekeeper.sh]
    resources: [constrainttemplates/status]
    verbs: [patch]
  # Likewise for ExpansionTemplates.
  - apiGroups: [expansion.gatekeeper.sh]
    resources: [expansiontemplate/status]
    verbs: [patch]
  # Likewise for mutators.
  - apiGroups: [mutations.gatekeeper.sh]
    resources: [assign/status, assignmetadata/status, assignimage/status, modifyset/status]
    verbs: [patch]
  # Likewise for Providers.
  - apiGroups: [externaldata.gatekeeper.sh]
    resources: [providers/status]
    verbs: [patch]
---
{{ include "flotilla.role" (list $settings "Role" "flotilla-audit-manager") }}
rules:
  {{- include "flotilla.electionRule" . | nindent 2 }}
  # The Config's status, where no Gatekeeper does the operation `status`.
  - apiGroups: [config.gatekeeper.sh]
    resources: [configs/status]
    verbs: [patch]
  # Likewise for Connections.
  - apiGroups: [connection.gatekeeper.sh]
    resources: [connections/status]
    verbs: [patch]
  # Its own reports on each policy object.
  - apiGroups: [status.gatekeeper.sh]
    resources:
      - configpodstatuses
      - connectionpodstatuses
      - constraintpodstatuses
      - constrainttemplatepodstatuses
      - expansiontemplatepodstatuses
      - mutatorpodstatuses
      - providerpodstatuses
    verbs: [create, update, delete]
  # Its own pod owns those reports.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
{{- end }}
