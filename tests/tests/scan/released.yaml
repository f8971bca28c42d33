# What the first release of scan-operator stored: Scans in each state, a schedule, their Jobs, and last
# the objects in the bucket. What the API server generates is left out, but for the UIDs. The URLs have
# another host, date and signature.
apiVersion: "execution.securecodebox.io/v1"
kind: "ScanType"
metadata:
  name: "account"
  namespace: "takeover"
  uid: "2d6bbdb1-96c0-482f-b41f-64568358a045"
spec:
  extractResults: {"location": "/home/securecodebox/ports.xml", "type": "open-ports"}
  jobTemplate: {"spec": {"activeDeadlineSeconds": 3600, "backoffLimit": 1, "template": {"spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}}], "restartPolicy": "Never", "serviceAccountName": "scanner"}}, "ttlSecondsAfterFinished": 600}}
---
apiVersion: "execution.securecodebox.io/v1"
kind: "ScanType"
metadata:
  name: "json"
  namespace: "takeover"
  uid: "bce4aa02-b7b7-4cdf-9020-67320f8e229a"
spec:
  extractResults: {"location": "/home/securecodebox/findings.json", "type": "open-ports"}
  jobTemplate: {"spec": {"activeDeadlineSeconds": 3600, "backoffLimit": 1, "template": {"spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}}], "restartPolicy": "Never"}}}}
---
apiVersion: "execution.securecodebox.io/v1"
kind: "ScanType"
metadata:
  name: "json-later"
  namespace: "takeover"
  uid: "e5f76130-1c16-4447-9077-4e97f0058e11"
spec:
  extractResults: {"location": "/home/securecodebox/findings.json", "type": "later"}
  jobTemplate: {"spec": {"activeDeadlineSeconds": 3600, "backoffLimit": 1, "template": {"spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}}], "restartPolicy": "Never"}}}}
---
apiVersion: "execution.securecodebox.io/v1"
kind: "ScanType"
metadata:
  name: "probe"
  namespace: "takeover"
  uid: "a67ba1ed-2b82-4e81-a80d-d51f7772ecdd"
spec:
  extractResults: {"location": "/home/securecodebox/ports.xml", "type": "open-ports"}
  jobTemplate: {"spec": {"activeDeadlineSeconds": 3600, "backoffLimit": 1, "template": {"spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}}], "restartPolicy": "Never"}}}}
---
apiVersion: "execution.securecodebox.io/v1"
kind: "ScanCompletionHook"
metadata:
  name: "report"
  namespace: "takeover"
  uid: "1bd520d6-b365-46c0-a32b-d71234c80063"
spec:
  image: "localhost/hook"
  priority: 0
  resources: {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}
  type: "ReadOnly"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "ScheduledScan"
metadata:
  name: "nightly"
  namespace: "takeover"
  uid: "eb5e45a4-cc67-47ae-b23e-98dba5a7b290"
spec:
  interval: "876000h"
  retriggerOnScanTypeChange: true
  scanSpec: {"parameters": [], "resourceMode": "namespaceLocal", "scanType": "probe", "suspend": false}
  suspend: false
status:
  findings: {"count": 1}
  lastScheduleTime: "2026-12-30T00:33:05Z"
  scanTypeHash: "flotilla:66981779d51de004"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "errored"
  namespace: "takeover"
  uid: "04796e9c-c1de-43e8-b296-95631dbde9ce"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "probe"
  suspend: false
status:
  errorDescription: "Job parse-errored-jg6fv of the parser failed: BackoffLimitExceeded"
  findingDownloadLink: "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  finishedAt: "2026-12-30T00:33:15Z"
  rawResultDownloadLink: "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "ports.xml"
  rawResultHeadLink: "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/ports.xml?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "Errored"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "hook-processing"
  namespace: "takeover"
  uid: "b8d98710-8417-40ba-8f57-765499760f8c"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "probe"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  orderedHookStatuses: [[{"hookName": "report", "jobName": "report-hook-processing-2p2td", "priority": 0, "state": "InProgress", "type": "ReadOnly"}]]
  rawResultDownloadLink: "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "ports.xml"
  rawResultHeadLink: "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "HookProcessing"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  name: "new"
  namespace: "takeover"
  uid: "fee88ba7-d11c-4f58-a0d9-e7982e1bf1c9"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "probe"
  suspend: true
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  labels: {"flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290"}
  name: "nightly-1798590785"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "ScheduledScan", "name": "nightly", "uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290"}]
  uid: "bfcaad4f-67d3-4496-a32a-fad5fb559c66"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "probe"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findings: {"count": 1}
  finishedAt: "2026-12-30T00:33:14Z"
  orderedHookStatuses: [[{"hookName": "report", "jobName": "report-nightly-1798590785-4vl5k", "priority": 0, "state": "Completed", "type": "ReadOnly"}]]
  rawResultDownloadLink: "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "ports.xml"
  rawResultHeadLink: "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "Done"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "parse-completed"
  namespace: "takeover"
  uid: "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "probe"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultDownloadLink: "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "ports.xml"
  rawResultHeadLink: "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/ports.xml?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "ParseCompleted"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "parsing"
  namespace: "takeover"
  uid: "588dcd50-c504-4435-bf71-f569c462b301"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "probe"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultDownloadLink: "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "ports.xml"
  rawResultHeadLink: "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/ports.xml?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "Parsing"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  name: "queued"
  namespace: "takeover"
  uid: "b40bbe0f-0aac-47e5-941e-8701a34c0900"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "account"
  suspend: false
status:
  state: "Init"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "scan-completed"
  namespace: "takeover"
  uid: "29d0aa5e-aa0e-4088-83ab-25593a1ebfca"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "json-later"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultDownloadLink: "http://store.test/scans/scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "findings.json"
  rawResultHeadLink: "http://store.test/scans/scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "later"
  state: "ScanCompleted"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "scanning"
  namespace: "takeover"
  uid: "cc7f08c1-4774-4289-88e3-5c1b0f6c7719"
spec:
  env: [{"name": "DEPTH", "value": "2"}]
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "account"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-cc7f08c1-4774-4289-88e3-5c1b0f6c7719/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-cc7f08c1-4774-4289-88e3-5c1b0f6c7719/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultDownloadLink: "http://store.test/scans/scan-cc7f08c1-4774-4289-88e3-5c1b0f6c7719/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "ports.xml"
  rawResultHeadLink: "http://store.test/scans/scan-cc7f08c1-4774-4289-88e3-5c1b0f6c7719/ports.xml?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "Scanning"
---
apiVersion: "execution.securecodebox.io/v1"
kind: "Scan"
metadata:
  finalizers: ["s3.storage.securecodebox.io/scan-files"]
  name: "scanning-json"
  namespace: "takeover"
  uid: "81602a05-df5c-4f81-9f7c-ebd102f484c5"
spec:
  parameters: []
  resourceMode: "namespaceLocal"
  scanType: "json"
  suspend: false
status:
  findingDownloadLink: "http://store.test/scans/scan-81602a05-df5c-4f81-9f7c-ebd102f484c5/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  findingHeadLink: "http://store.test/scans/scan-81602a05-df5c-4f81-9f7c-ebd102f484c5/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultDownloadLink: "http://store.test/scans/scan-81602a05-df5c-4f81-9f7c-ebd102f484c5/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=604800&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultFile: "findings.json"
  rawResultHeadLink: "http://store.test/scans/scan-81602a05-df5c-4f81-9f7c-ebd102f484c5/findings.json?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
  rawResultType: "open-ports"
  state: "Scanning"
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "04796e9c-c1de-43e8-b296-95631dbde9ce", "securecodebox.io/job-type": "parser"}
  name: "parse-errored-jg6fv"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "errored", "uid": "04796e9c-c1de-43e8-b296-95631dbde9ce"}]
  uid: "c0b02a30-de4b-497d-b319-35b23b939d1f"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "04796e9c-c1de-43e8-b296-95631dbde9ce", "securecodebox.io/job-type": "parser", "sidecar.istio.io/inject": "false"}}, "spec": {"automountServiceAccountToken": true, "containers": [{"args": ["http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "errored"}], "image": "localhost/flotilla/parse:example", "imagePullPolicy": "IfNotPresent", "name": "parser", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "parser", "serviceAccountName": "parser", "terminationGracePeriodSeconds": 30}}
status:
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "reason": "BackoffLimitExceeded", "status": "True", "type": "FailureTarget"}, {"lastProbeTime": null, "lastTransitionTime": null, "reason": "BackoffLimitExceeded", "status": "True", "type": "Failed"}]
  failed: 1
  startTime: "2026-12-30T00:33:15Z"
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "b8d98710-8417-40ba-8f57-765499760f8c", "securecodebox.io/job-type": "parser"}
  name: "parse-hook-processing-q9vh4"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "hook-processing", "uid": "b8d98710-8417-40ba-8f57-765499760f8c"}]
  uid: "bee83ae6-f102-43cf-bad4-961093603d45"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "b8d98710-8417-40ba-8f57-765499760f8c", "securecodebox.io/job-type": "parser", "sidecar.istio.io/inject": "false"}}, "spec": {"automountServiceAccountToken": true, "containers": [{"args": ["http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "hook-processing"}], "image": "localhost/flotilla/parse:example", "imagePullPolicy": "IfNotPresent", "name": "parser", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "parser", "serviceAccountName": "parser", "terminationGracePeriodSeconds": 30}}
status:
  completionTime: "2026-12-30T00:33:13Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:13Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66", "flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290", "securecodebox.io/job-type": "parser"}
  name: "parse-nightly-1798590785-fdxbf"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "nightly-1798590785", "uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66"}]
  uid: "9c3ed53b-5efe-441b-b317-8e2509006d20"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66", "flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290", "securecodebox.io/job-type": "parser", "sidecar.istio.io/inject": "false"}}, "spec": {"automountServiceAccountToken": true, "containers": [{"args": ["http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "nightly-1798590785"}], "image": "localhost/flotilla/parse:example", "imagePullPolicy": "IfNotPresent", "name": "parser", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "parser", "serviceAccountName": "parser", "terminationGracePeriodSeconds": 30}}
status:
  completionTime: "2026-12-30T00:33:12Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:12Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353", "securecodebox.io/job-type": "parser"}
  name: "parse-parse-completed-hw4ks"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "parse-completed", "uid": "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353"}]
  uid: "82a626eb-da93-4278-a475-5036a61867a1"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353", "securecodebox.io/job-type": "parser", "sidecar.istio.io/inject": "false"}}, "spec": {"automountServiceAccountToken": true, "containers": [{"args": ["http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "parse-completed"}], "image": "localhost/flotilla/parse:example", "imagePullPolicy": "IfNotPresent", "name": "parser", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "parser", "serviceAccountName": "parser", "terminationGracePeriodSeconds": 30}}
status:
  completionTime: "2026-12-30T00:33:15Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:15Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "588dcd50-c504-4435-bf71-f569c462b301", "securecodebox.io/job-type": "parser"}
  name: "parse-parsing-vhvpg"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "parsing", "uid": "588dcd50-c504-4435-bf71-f569c462b301"}]
  uid: "95bcdf89-3565-45d0-baac-6fadcfdf8813"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "588dcd50-c504-4435-bf71-f569c462b301", "securecodebox.io/job-type": "parser", "sidecar.istio.io/inject": "false"}}, "spec": {"automountServiceAccountToken": true, "containers": [{"args": ["http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "parsing"}], "image": "localhost/flotilla/parse:example", "imagePullPolicy": "IfNotPresent", "name": "parser", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "parser", "serviceAccountName": "parser", "terminationGracePeriodSeconds": 30}}
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "b8d98710-8417-40ba-8f57-765499760f8c", "securecodebox.io/hook-name": "report", "securecodebox.io/job-type": "read-only-hook"}
  name: "report-hook-processing-2p2td"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "hook-processing", "uid": "b8d98710-8417-40ba-8f57-765499760f8c"}]
  uid: "1b11e33f-f747-4ec0-b915-aebd98a2e27e"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "b8d98710-8417-40ba-8f57-765499760f8c", "securecodebox.io/hook-name": "report", "securecodebox.io/job-type": "read-only-hook", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"args": ["http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "hook-processing"}], "image": "localhost/hook", "imagePullPolicy": "Always", "name": "hook", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "scan-completion-hook", "serviceAccountName": "scan-completion-hook", "terminationGracePeriodSeconds": 30}}
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1"}
  labels: {"flotilla/scan-uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66", "flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290", "securecodebox.io/hook-name": "report", "securecodebox.io/job-type": "read-only-hook"}
  name: "report-nightly-1798590785-4vl5k"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "nightly-1798590785", "uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66"}]
  uid: "335e94e9-cd99-4d4d-89c8-be49d2b5fe96"
spec:
  backoffLimit: 3
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: "TerminatingOrFailed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66", "flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290", "securecodebox.io/hook-name": "report", "securecodebox.io/job-type": "read-only-hook", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"args": ["http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0", "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/findings.json?x-id=GetObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "SCAN_NAME", "value": "nightly-1798590785"}], "image": "localhost/hook", "imagePullPolicy": "Always", "name": "hook", "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "200m", "memory": "100Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "scan-completion-hook", "serviceAccountName": "scan-completion-hook", "terminationGracePeriodSeconds": 30}}
status:
  completionTime: "2026-12-30T00:33:14Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:14Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "probe", "flotilla/upload-url": "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "04796e9c-c1de-43e8-b296-95631dbde9ce", "securecodebox.io/job-type": "scanner"}
  name: "scan-errored-8kb7v"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "errored", "uid": "04796e9c-c1de-43e8-b296-95631dbde9ce"}]
  uid: "f0b27e86-bbe3-4891-90dc-7bc10368e5ac"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "04796e9c-c1de-43e8-b296-95631dbde9ce", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/ports.xml", "--url", "http://store.test/scans/scan-04796e9c-c1de-43e8-b296-95631dbde9ce/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
status:
  completionTime: "2026-12-30T00:33:11Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:11Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "probe", "flotilla/upload-url": "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "b8d98710-8417-40ba-8f57-765499760f8c", "securecodebox.io/job-type": "scanner"}
  name: "scan-hook-processing-xx749"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "hook-processing", "uid": "b8d98710-8417-40ba-8f57-765499760f8c"}]
  uid: "9b337ce2-62bc-4055-b977-87d8fc17ca37"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "b8d98710-8417-40ba-8f57-765499760f8c", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/ports.xml", "--url", "http://store.test/scans/scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
status:
  completionTime: "2026-12-30T00:33:10Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:10Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "probe", "flotilla/upload-url": "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66", "flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290", "securecodebox.io/job-type": "scanner"}
  name: "scan-nightly-1798590785-4xk92"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "nightly-1798590785", "uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66"}]
  uid: "1486821d-df89-42f7-944b-c1dd197a77f2"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "bfcaad4f-67d3-4496-a32a-fad5fb559c66", "flotilla/schedule-uid": "eb5e45a4-cc67-47ae-b23e-98dba5a7b290", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/ports.xml", "--url", "http://store.test/scans/scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
status:
  completionTime: "2026-12-30T00:33:09Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:09Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "probe", "flotilla/upload-url": "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353", "securecodebox.io/job-type": "scanner"}
  name: "scan-parse-completed-xdg9k"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "parse-completed", "uid": "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353"}]
  uid: "6bffd1ed-729e-4d93-97ff-841af7adc19a"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "bfe3c71c-d2f1-43d0-b1fd-0276fcd81353", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/ports.xml", "--url", "http://store.test/scans/scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
status:
  completionTime: "2026-12-30T00:33:11Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:11Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "probe", "flotilla/upload-url": "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "588dcd50-c504-4435-bf71-f569c462b301", "securecodebox.io/job-type": "scanner"}
  name: "scan-parsing-jf86x"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "parsing", "uid": "588dcd50-c504-4435-bf71-f569c462b301"}]
  uid: "19b91e1f-1831-473d-9421-472a121074d9"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "588dcd50-c504-4435-bf71-f569c462b301", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/ports.xml", "--url", "http://store.test/scans/scan-588dcd50-c504-4435-bf71-f569c462b301/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
status:
  completionTime: "2026-12-30T00:33:10Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:10Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "json-later", "flotilla/upload-url": "http://store.test/scans/scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "29d0aa5e-aa0e-4088-83ab-25593a1ebfca", "securecodebox.io/job-type": "scanner"}
  name: "scan-scan-completed-7kvcf"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "scan-completed", "uid": "29d0aa5e-aa0e-4088-83ab-25593a1ebfca"}]
  uid: "df86f158-6c6b-49f6-9524-b5b7ea60d7e8"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "29d0aa5e-aa0e-4088-83ab-25593a1ebfca", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/findings.json", "--url", "http://store.test/scans/scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
status:
  completionTime: "2026-12-30T00:33:12Z"
  conditions: [{"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "SuccessCriteriaMet"}, {"lastProbeTime": null, "lastTransitionTime": null, "status": "True", "type": "Complete"}]
  startTime: "2026-12-30T00:33:12Z"
  succeeded: 1
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "account", "flotilla/ttl-seconds": "600", "flotilla/upload-url": "http://store.test/scans/scan-cc7f08c1-4774-4289-88e3-5c1b0f6c7719/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "cc7f08c1-4774-4289-88e3-5c1b0f6c7719", "securecodebox.io/job-type": "scanner"}
  name: "scan-scanning-bwj4b"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "scanning", "uid": "cc7f08c1-4774-4289-88e3-5c1b0f6c7719"}]
  uid: "c0dc97a0-879a-41df-b243-d03e9bfb0c80"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "cc7f08c1-4774-4289-88e3-5c1b0f6c7719", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "env": [{"name": "DEPTH", "value": "2"}], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/ports.xml", "--url", "http://store.test/scans/scan-cc7f08c1-4774-4289-88e3-5c1b0f6c7719/ports.xml?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "scanner", "serviceAccountName": "scanner", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
---
apiVersion: "batch/v1"
kind: "Job"
metadata:
  annotations: {"flotilla/attempt": "1", "flotilla/scan-type": "json", "flotilla/upload-url": "http://store.test/scans/scan-81602a05-df5c-4f81-9f7c-ebd102f484c5/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"}
  labels: {"flotilla/scan-uid": "81602a05-df5c-4f81-9f7c-ebd102f484c5", "securecodebox.io/job-type": "scanner"}
  name: "scan-scanning-json-tvj5c"
  namespace: "takeover"
  ownerReferences: [{"apiVersion": "execution.securecodebox.io/v1", "blockOwnerDeletion": true, "controller": true, "kind": "Scan", "name": "scanning-json", "uid": "81602a05-df5c-4f81-9f7c-ebd102f484c5"}]
  uid: "2e9ec851-2fda-4981-b100-32a4f62f5934"
spec:
  activeDeadlineSeconds: 3600
  backoffLimit: 1
  completionMode: "NonIndexed"
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy: {"rules": [{"action": "FailJob", "onExitCodes": {"containerName": "lurker", "operator": "In", "values": [66]}}]}
  podReplacementPolicy: "Failed"
  suspend: false
  template: {"metadata": {"annotations": {"auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"}, "labels": {"app.kubernetes.io/managed-by": "securecodebox", "flotilla/scan-uid": "81602a05-df5c-4f81-9f7c-ebd102f484c5", "securecodebox.io/job-type": "scanner", "sidecar.istio.io/inject": "false"}}, "spec": {"containers": [{"command": ["/scan-steps", "probe", "-oX", "/home/securecodebox/ports.xml"], "image": "localhost/flotilla/probe:example", "imagePullPolicy": "IfNotPresent", "name": "probe", "resources": {}, "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results"}]}, {"args": ["--container", "probe", "--file", "/home/securecodebox/findings.json", "--url", "http://store.test/scans/scan-81602a05-df5c-4f81-9f7c-ebd102f484c5/findings.json?x-id=PutObject&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=0&X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature=0"], "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}], "image": "localhost/flotilla/lurker:example", "imagePullPolicy": "Never", "name": "lurker", "resources": {"limits": {"cpu": "100m", "memory": "100Mi"}, "requests": {"cpu": "20m", "memory": "20Mi"}}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "privileged": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "volumeMounts": [{"mountPath": "/home/securecodebox/", "name": "scan-results", "readOnly": true}]}], "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "lurker", "serviceAccountName": "lurker", "terminationGracePeriodSeconds": 30, "volumes": [{"emptyDir": {}, "name": "scan-results"}]}}
---
scan-04796e9c-c1de-43e8-b296-95631dbde9ce/ports.xml: "result of errored"
scan-29d0aa5e-aa0e-4088-83ab-25593a1ebfca/findings.json: "result of scan-completed"
scan-588dcd50-c504-4435-bf71-f569c462b301/ports.xml: "result of parsing"
scan-b8d98710-8417-40ba-8f57-765499760f8c/findings.json: "[{\"category\":\"Open Port\",\"location\":\"tcp://127.0.0.1:80\",\"name\":\"finding of hook-processing\",\"severity\":\"LOW\"}]"
scan-b8d98710-8417-40ba-8f57-765499760f8c/ports.xml: "result of hook-processing"
scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/findings.json: "[{\"category\":\"Open Port\",\"location\":\"tcp://127.0.0.1:80\",\"name\":\"finding of nightly-1798590785\",\"severity\":\"LOW\"}]"
scan-bfcaad4f-67d3-4496-a32a-fad5fb559c66/ports.xml: "result of nightly-1798590785"
scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/findings.json: "[{\"category\":\"Open Port\",\"location\":\"tcp://127.0.0.1:80\",\"name\":\"finding of parse-completed\",\"severity\":\"LOW\"}]"
scan-bfe3c71c-d2f1-43d0-b1fd-0276fcd81353/ports.xml: "result of parse-completed"
