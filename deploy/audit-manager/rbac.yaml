apiVersion: v1
kind: Namespace
metadata:
  name: gatekeeper-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: audit-manager
  namespace: gatekeeper-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-audit-manager
rules:
  # A constraint may match any kind. Only the kinds that one does match are ever listed.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  # A Namespace that is newer than the list of them.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Tells an API group that was deleted from an aggregated one that answers 404.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get]
  - apiGroups: [templates.gatekeeper.sh]
    resources: [constrainttemplates]
    verbs: [watch]
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*"]
    verbs: [get]
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*/status"]
    verbs: [patch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  # These two are needed only where no Gatekeeper does the operations `generate` and `status`.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, patch]
  - apiGroups: [templates.gatekeeper.sh]
    resources: [constrainttemplates/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-audit-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-audit-manager}
subjects:
  - {kind: ServiceAccount, name: audit-manager, namespace: gatekeeper-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-audit-manager
  namespace: gatekeeper-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, watch, create, update]
  - apiGroups: [status.gatekeeper.sh]
    resources: [constraintpodstatuses, constrainttemplatepodstatuses]
    verbs: [watch, create, update, delete]
  # Its own pod owns its PodStatus objects.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-audit-manager
  namespace: gatekeeper-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-audit-manager}
subjects:
  - {kind: ServiceAccount, name: audit-manager, namespace: gatekeeper-system}
