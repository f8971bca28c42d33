apiVersion: constraints.gatekeeper.sh/v1beta1
kind: MemoryCeiling
metadata:
  name: memory-ceiling
spec:
  enforcementAction: warn
  match:
    kinds:
      - {apiGroups: [apps], kinds: [Deployment, StatefulSet, DaemonSet]}
  parameters:
    max: 1Gi
