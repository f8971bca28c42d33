# A scan Job that ends well and has uploaded nothing.
programs:
  scan-operator: [--watch-namespace=RUN]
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
steps:
  - name: create
    do:
      - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/scans
        body:
          apiVersion: execution.securecodebox.io/v1
          kind: Scan
          metadata: {name: LIFE, labels: {testbed/jobs: empty}}
          spec: {scanType: probe, parameters: []}
    expect: [scans/LIFE status.state=Errored, "!jobs/parse-"]
  - name: expire
    do:
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scans/LIFE
        body: {spec: {ttlSecondsAfterFinished: 0}}
    expect: ["!LIFE"]
