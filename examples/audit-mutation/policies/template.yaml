apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: houserules
spec:
  crd:
    spec:
      names:
        kind: HouseRules
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: Rego
          source:
            version: v1
            rego: |
              package houserules

              pod := input.review.object

              violation contains {"msg": "the pod has no owner"} if not pod.metadata.labels.owner

              violation contains {"msg": "the pod may run as root"} if not pod.spec.securityContext.runAsNonRoot

              violation contains {"msg": sprintf("image %v is not from the mirror", [container.image])} if {
                some container in pod.spec.containers
                not startswith(container.image, "mirror.example.com/")
              }

              violation contains {"msg": sprintf("container %v runs with --debug", [container.name])} if {
                some container in pod.spec.containers
                "--debug" in container.args
              }
