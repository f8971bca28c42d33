apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: pinned
policies: [policy.yaml]
exceptions: [exception.yaml]
resources: [workloads.yaml]
results:
  - {isValidatingPolicy: true, policy: pinned, kind: Deployment, resources: [web], result: fail}
  - {isValidatingPolicy: true, policy: pinned, kind: Pod, resources: [debug], result: skip}
  - {isValidatingPolicy: true, policy: pinned, kind: Pod, resources: [cache], result: pass}
