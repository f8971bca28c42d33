# An account for CI, which can run scans in one namespace but cannot accept their findings.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: scan-ci
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scan-ci
rules:
  # Only `run` needs create.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans]
    verbs: [create, get, list]
  # For `run --from`, and for a gate on `findings --schedule` or `--all`.
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans]
    verbs: [get, list]
  - apiGroups: [scan.flotilla.dev]
    resources: [acceptedfindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scan-ci
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: scan-ci}
subjects:
  - {kind: ServiceAccount, name: scan-ci}
