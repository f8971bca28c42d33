# A schedule whose second run replaces the first while that runs, and then fails. Beside it, an
# AcceptedFinding is active and then expires.
programs:
  scan-operator: [--watch-namespace=RUN]
varying: [scanTypeHash]
issues: signature
compare:
  - /apis/execution.securecodebox.io/v1/namespaces/RUN/scans
  - /apis/execution.securecodebox.io/v1/namespaces/RUN/scheduledscans
  - /apis/scan.flotilla.dev/v1alpha1/namespaces/RUN/acceptedfindings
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
steps:
  - name: create
    do:
      - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/scheduledscans
        body:
          apiVersion: execution.securecodebox.io/v1
          kind: ScheduledScan
          metadata: {name: LIFE, labels: {testbed/jobs: scanner}}
          spec:
            interval: 24h
            concurrencyPolicy: Replace
            retriggerOnScanTypeChange: true
            scanSpec: {scanType: probe, parameters: []}
      - send: POST /apis/scan.flotilla.dev/v1alpha1/namespaces/RUN/acceptedfindings
        body:
          apiVersion: scan.flotilla.dev/v1alpha1
          kind: AcceptedFinding
          metadata: {name: LIFE}
          spec: {match: {name: port}, reason: known}
    expect: [scans/LIFE-SLOT status.state=Scanning, acceptedfindings/LIFE status.state=Active]
  - name: change
    do:
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scheduledscans/LIFE
        body: {metadata: {labels: {testbed/jobs: empty}}}
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scantypes/probe
        body: {spec: {jobTemplate: {spec: {backoffLimit: 2}}}}
      - send: PATCH /apis/scan.flotilla.dev/v1alpha1/namespaces/RUN/acceptedfindings/LIFE
        body: {spec: {expires: "2020-01-01T00:00:00Z"}}
    expect:
      - acceptedfindings/LIFE status.state=Expired
      - scans/LIFE-SLOT status.state=Errored
      - '"lastFailure":["TIME","LIFE-SLOT"]'
      - jobs/scan-LIFE-SLOT-HASH spec.backoffLimit=2
      - "!deletionTimestamp"
  - name: delete
    do:
      - send: DELETE /apis/execution.securecodebox.io/v1/namespaces/RUN/scheduledscans/LIFE
      - send: DELETE /apis/scan.flotilla.dev/v1alpha1/namespaces/RUN/acceptedfindings/LIFE
    expect: ["!LIFE"]
