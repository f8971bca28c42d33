apiVersion: v1
kind: Pod
metadata:
  name: debug
  namespace: default
spec:
  containers:
    - name: shell
      image: shell:1.0
      securityContext: {privileged: true}
