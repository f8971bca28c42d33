apiVersion: v1
kind: Pod
metadata:
  name: debug
  namespace: lab
spec:
  containers:
    - name: shell
      image: busybox
