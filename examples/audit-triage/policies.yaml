apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: pinned
  annotations:
    audit.flotilla.dev/title: Pinned images
    audit.flotilla.dev/severity: high
    audit.flotilla.dev/remediation: Replace the tag latest with a version.
spec:
  validationActions: [Warn]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.containers.all(c, !c.image.endsWith(':latest'))
      message: an image has the tag latest
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: probes
  annotations:
    audit.flotilla.dev/severity: low
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.containers.all(c, has(c.readinessProbe))
      message: a container has no readiness probe
