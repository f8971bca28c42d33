# It knows only Pods. The ExpansionTemplates make it cover what creates them.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: unprivileged
spec:
  crd:
    spec:
      names:
        kind: Unprivileged
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package unprivileged

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          container.securityContext.privileged
          msg := sprintf("container %v of %v is privileged", [container.name, input.review.name])
        }
