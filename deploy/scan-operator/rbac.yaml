apiVersion: v1
kind: Namespace
metadata:
  name: securecodebox-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: scan-operator
  namespace: securecodebox-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-scan-operator
rules:
  # Creates and deletes Scans for schedules and TTLs.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans]
    verbs: [get, list, watch, create, patch, delete]
  # Has get only to grant it to parsers and hooks.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans/status]
    verbs: [get, patch]
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans, scantypes, clusterscantypes]
    verbs: [get, list, watch]
  - apiGroups: [execution.securecodebox.io]
    resources: [scheduledscans/status]
    verbs: [patch]
  # For blockOwnerDeletion, where the server enforces permissions on owner references.
  - apiGroups: [execution.securecodebox.io]
    resources: [scans/finalizers, scheduledscans/finalizers]
    verbs: [update]
  - apiGroups: [execution.securecodebox.io]
    resources: [scancompletionhooks, clusterscancompletionhooks]
    verbs: [get, list]
  - apiGroups: [execution.securecodebox.io]
    resources: [clusterparsedefinitions]
    verbs: [get]
  # Writes only the mirrors of ClusterParseDefinitions.
  - apiGroups: [execution.securecodebox.io]
    resources: [parsedefinitions]
    verbs: [get, create, update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # Has get only to grant it to the lurker.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # The accounts of the Jobs. RBAC cannot narrow create to a name.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [lurker, parser, scan-completion-hook]
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-scan-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flotilla-scan-operator
subjects:
  - kind: ServiceAccount
    name: scan-operator
    namespace: securecodebox-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-scan-operator
  namespace: securecodebox-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-scan-operator
  namespace: securecodebox-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: flotilla-scan-operator
subjects:
  - kind: ServiceAccount
    name: scan-operator
    namespace: securecodebox-system
