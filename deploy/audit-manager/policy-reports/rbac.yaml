---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-audit-manager-policy-reports
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
rules:
  # Only with --policy-reports.
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-audit-manager-policy-reports
  labels:
    app.kubernetes.io/name: audit-manager
    app.kubernetes.io/instance: "flotilla"
    app.kubernetes.io/part-of: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-audit-manager-policy-reports}
subjects:
  - {kind: ServiceAccount, name: audit-manager, namespace: "gatekeeper-system"}
