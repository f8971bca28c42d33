# For the cluster that has the ServiceAccounts. It reaches every account there, so limit what
# Secrets may ask for with --allow and --allow-target.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-token-requestor-target
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-token-requestor-target
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flotilla-token-requestor-target
subjects:
  - kind: ServiceAccount
    name: token-requestor
    namespace: flotilla-system
