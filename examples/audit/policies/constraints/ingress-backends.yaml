apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IngressBackends
metadata:
  name: ingress-backends
spec:
  match:
    kinds:
      - {apiGroups: [networking.k8s.io], kinds: [Ingress]}
