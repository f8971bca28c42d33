apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: pinned
  annotations:
    policies.kyverno.io/severity: medium
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.containers.all(c, image(c.image).tag() != 'latest')
      message: every image needs a version
