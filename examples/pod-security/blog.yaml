apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
  namespace: website
spec:
  selector:
    matchLabels: {app: blog}
  template:
    metadata:
      labels: {app: blog}
    spec:
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nginx
          image: blog:1.0
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
