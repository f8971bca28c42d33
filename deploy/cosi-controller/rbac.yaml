apiVersion: v1
kind: Namespace
metadata:
  name: cosi-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cosi-controller
  namespace: cosi-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-cosi-controller
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims/status]
    verbs: [update]
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-cosi-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-cosi-controller}
subjects:
  - {kind: ServiceAccount, name: cosi-controller, namespace: cosi-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cosi-controller
  namespace: cosi-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cosi-controller
  namespace: cosi-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cosi-controller}
subjects:
  - {kind: ServiceAccount, name: cosi-controller, namespace: cosi-system}
