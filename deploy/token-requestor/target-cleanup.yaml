# For the target cluster, only if a request sets flotilla/cleanup.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-token-requestor-target-cleanup
rules:
  - apiGroups: [""]
    resources: [serviceaccounts, secrets]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-token-requestor-target-cleanup
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flotilla-token-requestor-target-cleanup
subjects:
  - kind: ServiceAccount
    name: token-requestor
    namespace: flotilla-system
