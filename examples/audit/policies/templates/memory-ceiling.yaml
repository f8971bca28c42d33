# CEL, with Kubernetes' quantity library.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: memoryceiling
spec:
  crd:
    spec:
      names:
        kind: MemoryCeiling
      validation:
        openAPIV3Schema:
          type: object
          required: [max]
          properties:
            max:
              type: string
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source:
            variables:
              - name: offenders
                expression: >-
                  variables.anyObject.spec.template.spec.containers.filter(c,
                    !c.?resources.?limits.?memory.hasValue() ||
                    quantity(c.resources.limits.memory).isGreaterThan(quantity(variables.params.max))
                  ).map(c, c.name)
            validations:
              - expression: size(variables.offenders) == 0
                messageExpression: >-
                  variables.offenders.join(", ") + " may use more than " + variables.params.max + " of memory"
