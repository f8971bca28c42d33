apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: debug, namespace: kyverno}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: pinned}]
  matchConditions:
    - {name: debug, expression: "object.metadata.name == 'debug'"}
