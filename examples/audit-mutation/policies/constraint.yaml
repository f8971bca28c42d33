apiVersion: constraints.gatekeeper.sh/v1beta1
kind: HouseRules
metadata:
  name: pods
spec:
  match:
    kinds:
      - {apiGroups: [""], kinds: [Pod]}
