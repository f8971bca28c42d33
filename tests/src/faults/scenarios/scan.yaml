# A Scan through its scanner, its parser and a hook, which fails and is retried. Its parser then
# runs again.
programs:
  scan-operator: [--watch-namespace=RUN]
soak: true
issues: signature
compare:
  - /apis/execution.securecodebox.io/v1/namespaces/RUN/scans
  - /apis/batch/v1/namespaces/RUN/jobs
  - /api/v1/namespaces/RUN/serviceaccounts
  - /apis/rbac.authorization.k8s.io/v1/namespaces/RUN/roles
  - /apis/rbac.authorization.k8s.io/v1/namespaces/RUN/rolebindings
setup:
  - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/scantypes
    body:
      apiVersion: execution.securecodebox.io/v1
      kind: ScanType
      metadata: {name: probe}
      spec:
        extractResults: {type: ports, location: /home/securecodebox/ports.xml}
        jobTemplate:
          spec:
            ttlSecondsAfterFinished: 600
            template:
              spec:
                restartPolicy: Never
                containers: [{name: probe, image: localhost/probe}]
  - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/parsedefinitions
    body:
      apiVersion: execution.securecodebox.io/v1
      kind: ParseDefinition
      metadata: {name: ports}
      spec: {image: localhost/parse}
  - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/scancompletionhooks
    body:
      apiVersion: execution.securecodebox.io/v1
      kind: ScanCompletionHook
      metadata: {name: triage}
      spec: {type: ReadAndWrite, image: localhost/triage}
steps:
  - name: create
    do:
      - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/scans
        body:
          apiVersion: execution.securecodebox.io/v1
          kind: Scan
          metadata: {name: LIFE, labels: {testbed/jobs: parser}}
          spec: {scanType: probe, parameters: []}
    expect: [scans/LIFE status.state=Parsing, store/scan-UID/ports.xml]
  - name: fail
    do:
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scans/LIFE
        body: {metadata: {labels: {testbed/jobs: failing-hooks}}}
    expect:
      - scans/LIFE status.state=Errored
      - scans/LIFE status.findings.count=0
      - store/scan-UID/backup-
  - name: retry
    do:
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scans/LIFE
        body: {metadata: {labels: null, annotations: {flotilla/retry: hooks}}}
    expect:
      - scans/LIFE status.state=Done
      - "!flotilla/retry"
      - "!store/scan-UID/backup-"
      - jobs/triage-LIFE-HASH status.succeeded=1
      - jobs/scan-LIFE-HASH spec.ttlSecondsAfterFinished=600
      - store/scan-UID/ports.xml
      - store/scan-UID/findings.json
  - name: reparse
    do:
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scans/LIFE
        body: {metadata: {annotations: {flotilla/retry: parser}}}
    expect:
      - scans/LIFE status.state=Done
      - "!flotilla/retry"
      - "!flotilla/reparsing"
      - "!store/scan-UID/backup-"
      - store/scan-UID/findings.json
  - name: delete
    do:
      - send: DELETE /apis/execution.securecodebox.io/v1/namespaces/RUN/scans/LIFE
    expect: ["!LIFE", "!store/"]
