apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata:
  name: deployment-pods
spec:
  applyTo:
    - {groups: [apps], versions: [v1], kinds: [Deployment]}
  templateSource: spec.template
  generatedGVK: {group: "", version: v1, kind: Pod}
