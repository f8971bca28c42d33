apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata:
  name: workload-pods
spec:
  applyTo:
    - {groups: [apps], versions: [v1], kinds: [Deployment, StatefulSet, DaemonSet]}
    - {groups: [batch], versions: [v1], kinds: [Job]}
  templateSource: spec.template
  generatedGVK: {group: "", version: v1, kind: Pod}
---
# The Job is expanded in turn.
apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata:
  name: cronjob-jobs
spec:
  applyTo:
    - {groups: [batch], versions: [v1], kinds: [CronJob]}
  templateSource: spec.jobTemplate
  generatedGVK: {group: batch, version: v1, kind: Job}
