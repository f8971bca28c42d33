apiVersion: constraints.gatekeeper.sh/v1beta1
kind: RequiredLabels
metadata:
  name: owned-namespaces
spec:
  enforcementAction: dryrun
  match:
    kinds:
      - {apiGroups: [""], kinds: [Namespace]}
    excludedNamespaces: [default, gatekeeper-system, kube-*]
  parameters:
    keys: [owner]
