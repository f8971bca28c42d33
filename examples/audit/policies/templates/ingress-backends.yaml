# Looks at other objects through data.inventory, which ../sync.yaml fills.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: ingressbackends
spec:
  crd:
    spec:
      names:
        kind: IngressBackends
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: Rego
          source:
            version: v1
            rego: |
              package ingressbackends

              violation contains {"msg": sprintf("Service %v does not exist", [name])} if {
                ingress := input.review.object
                name := ingress.spec.rules[_].http.paths[_].backend.service.name
                not data.inventory.namespace[ingress.metadata.namespace].v1.Service[name]
              }
