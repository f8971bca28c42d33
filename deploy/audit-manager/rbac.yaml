apiVersion: v1
kind: Namespace
metadata:
  name: gatekeeper-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: audit-manager
  namespace: "gatekeeper-system"
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-audit-manager
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-audit-manager
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-audit-manager}
subjects:
  - {kind: ServiceAccount, name: audit-manager, namespace: "gatekeeper-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-audit-manager
  namespace: "gatekeeper-system"
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-audit-manager
  namespace: "gatekeeper-system"
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-audit-manager}
subjects:
  - {kind: ServiceAccount, name: audit-manager, namespace: "gatekeeper-system"}
