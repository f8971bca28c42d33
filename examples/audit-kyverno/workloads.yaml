apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "web:latest"}]
---
apiVersion: v1
kind: Pod
metadata: {name: debug, namespace: shop}
spec:
  containers: [{name: shell, image: busybox}]
---
apiVersion: v1
kind: Pod
metadata: {name: cache, namespace: shop}
spec:
  containers: [{name: cache, image: "cache:7.2"}]
