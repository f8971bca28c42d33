apiVersion: v1
kind: Namespace
metadata:
  name: cosi-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cosi-sidecar
  namespace: cosi-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-cosi-sidecar
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets, bucketclaims]
    verbs: [get, list, watch, update]
  # A deleted Bucket takes its accesses with it.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketaccesses]
    verbs: [get, list, watch, update, delete]
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets/status, bucketclaims/status, bucketaccesses/status]
    verbs: [update]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketaccessclasses]
    verbs: [list, watch]
  # An imported Bucket inherits its class's parameters.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses]
    verbs: [get]
  # Only Secrets with our label are watched. Without list and watch they are polled.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-cosi-sidecar
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-cosi-sidecar}
subjects:
  - {kind: ServiceAccount, name: cosi-sidecar, namespace: cosi-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cosi-sidecar
  namespace: cosi-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cosi-sidecar
  namespace: cosi-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cosi-sidecar}
subjects:
  - {kind: ServiceAccount, name: cosi-sidecar, namespace: cosi-system}
