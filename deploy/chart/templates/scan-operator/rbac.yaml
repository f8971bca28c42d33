{{- if .Values.scanOperator.enabled }}
{{- $settings := include "flotilla.scanOperator" . | fromYaml }}
{{ include "flotilla.account" $settings }}
---
{{ include "flotilla.role" (list $settings "ClusterRole" (print .Release.Name "-scan-operator")) }}
rules:
  # Follows Scans and keeps their finalizer. Creates and deletes them for schedules and TTLs.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans]
    verbs: [get, list, watch, create, patch, delete]
  # Each Scan's state. It has get only to grant it to parsers and hooks.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans/status]
    verbs: [get, patch]
  # Follows schedules, and the types that Scans name.
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans, scantypes, clusterscantypes]
    verbs: [get, list, watch]
  # The annotation that records a schedule's health.
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans]
    verbs: [patch]
  # A schedule's last run and findings.
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans/status]
    verbs: [patch]
  # Leaves accepted findings out of metrics and reports.
  - apiGroups: [scan.flotilla.dev]
    resources: [acceptedfindings]
    verbs: [list, watch]
  # Says whether each is active, expired or invalid.
  - apiGroups: [scan.flotilla.dev]
    resources: [acceptedfindings/status]
    verbs: [patch]
  # For blockOwnerDeletion, where the server enforces permissions on owner references.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans/finalizers, scheduledscans/finalizers]
    verbs: [update]
  # Plans a Scan's hooks, and reads each when its turn comes.
  - apiGroups: [execution.securecodebox.io]
    resources: [scancompletionhooks, clusterscancompletionhooks]
    verbs: [get, list]
  # The parser of a clusterWide Scan.
  - apiGroups: [execution.securecodebox.io]
    resources: [clusterparsedefinitions]
    verbs: [get]
  # The parser of other Scans. It writes only the mirrors of ClusterParseDefinitions.
  - apiGroups: [execution.securecodebox.io]
    resources: [parsedefinitions]
    verbs: [get, create, update]
  # To give a mirror a new owner, where the server enforces permissions on owner references.
  - apiGroups: [execution.securecodebox.io]
    resources: [parsedefinitions]
    verbs: [delete]
  # Runs scanners, parsers and hooks, renews their URLs, and stops them.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # Exit codes, containers that cannot start, and the Secrets of a pod that has failed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # Keeps the end of a failed container's log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Checks that a Secret of a scan pod holds no ServiceAccount's token, and takes its values out of a kept log.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # The accounts of the Jobs. RBAC cannot narrow create to a name.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create]
  # Those accounts' permissions, which cannot exceed its own.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, create]
  # Resets one of those Roles when its rules differ.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [lurker, parser, scan-completion-hook]
    verbs: [update]
  # Says why a Scan waits.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
{{ include "flotilla.role" (list $settings "Role" "flotilla-scan-operator") }}
rules:
  # Queue limits and pod defaults.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  {{- include "flotilla.electionRule" . | nindent 2 }}
{{- end }}
