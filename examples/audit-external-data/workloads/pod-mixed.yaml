apiVersion: v1
kind: Pod
metadata:
  name: mixed
  namespace: default
spec:
  containers:
    - {name: proxy, image: "proxy:2.2"}
    - {name: web, image: "web:1.4"}
    - {name: tool, image: "tool:gone"}
