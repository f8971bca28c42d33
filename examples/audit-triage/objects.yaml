# A few objects, as `kubectl get -o yaml` would export them from a cluster.
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {team: storefront}}
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-0
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cart, uid: "1", controller: true}]
spec:
  containers: [{name: cart, image: "cart:latest"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-1
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cart, uid: "1", controller: true}]
spec:
  containers: [{name: cart, image: "cart:latest"}]
---
apiVersion: v1
kind: Pod
metadata: {name: indexer, namespace: shop, labels: {team: search}}
spec:
  containers: [{name: indexer, image: "indexer:2.1"}]
