# For the target cluster, only if a request names a target Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-token-requestor-target-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-token-requestor-target-secrets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flotilla-token-requestor-target-secrets
subjects:
  - kind: ServiceAccount
    name: token-requestor
    namespace: flotilla-system
