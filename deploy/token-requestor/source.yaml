# For the cluster that has the labelled Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-token-requestor-source
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-token-requestor-source
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flotilla-token-requestor-source
subjects:
  - kind: ServiceAccount
    name: token-requestor
    namespace: flotilla-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: token-requestor-election
  namespace: flotilla-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: token-requestor-election
  namespace: flotilla-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: token-requestor-election
subjects:
  - kind: ServiceAccount
    name: token-requestor
    namespace: flotilla-system
