apiVersion: apps/v1
kind: Deployment
metadata:
  name: legacy
  namespace: default
spec:
  selector:
    matchLabels: {app: legacy}
  template:
    metadata:
      labels: {app: legacy, mirror: skip}
    spec:
      containers:
        - name: legacy
          image: legacy:0.9
      securityContext: {runAsNonRoot: false}
