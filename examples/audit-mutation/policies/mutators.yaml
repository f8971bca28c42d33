# What admission does to a Pod. Each mutator mends one of the house rules.
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata:
  name: owner
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [Pod]}]
  location: metadata.labels.owner
  parameters:
    assign: {fromMetadata: {field: namespace}}
---
# Only as a default: a pod that says `false` keeps it.
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: non-root
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: spec.securityContext.runAsNonRoot
  parameters:
    assign: {value: true}
    pathTests:
      - {subPath: spec.securityContext.runAsNonRoot, condition: MustNotExist}
---
apiVersion: mutations.gatekeeper.sh/v1alpha1
kind: AssignImage
metadata:
  name: mirror
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match:
    labelSelector:
      matchExpressions: [{key: mirror, operator: NotIn, values: [skip]}]
  location: "spec.containers[name: *].image"
  parameters:
    assignDomain: mirror.example.com
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata:
  name: no-debug
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: *].args"
  parameters:
    operation: prune
    values: {fromList: [--debug]}
