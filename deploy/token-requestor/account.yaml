# The controller's identity. With two clusters, both need it.
apiVersion: v1
kind: Namespace
metadata:
  name: flotilla-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: token-requestor
  namespace: flotilla-system
