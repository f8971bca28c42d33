apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 5
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "web:1.4"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: indexer, namespace: search}
spec:
  replicas: 8
  selector: {matchLabels: {app: indexer}}
  template:
    metadata: {labels: {app: indexer}}
    spec:
      containers: [{name: indexer, image: "indexer:2.0"}]
