apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Unprivileged
metadata:
  name: pods
spec:
  match:
    kinds:
      - {apiGroups: [""], kinds: [Pod]}
