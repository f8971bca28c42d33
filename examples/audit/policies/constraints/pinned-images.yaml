apiVersion: constraints.gatekeeper.sh/v1beta1
kind: PinnedImages
metadata:
  name: pinned-images
spec:
  match:
    kinds:
      - {apiGroups: [""], kinds: [Pod]}
      - {apiGroups: [apps], kinds: [Deployment, StatefulSet, DaemonSet]}
