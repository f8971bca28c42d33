# A Service that is discovered, scanned and reported, then leads elsewhere, is left unchecked, and goes.
programs:
  scan-operator: [--watch-namespace=RUN, --config-map=RUN, --open-reports]
issues: signature
# Other scenarios cover the writes of Scans and Jobs.
faultedWrites: ":reports|:scheduledscans/|DELETE:scans/"
selectors:
  /namespaces$: [fieldSelector, metadata.name=RUN]
compare:
  - /apis/execution.securecodebox.io/v1/namespaces/RUN/scheduledscans
  - /apis/execution.securecodebox.io/v1/namespaces/RUN/scans
  - /apis/openreports.io/v1alpha1/namespaces/RUN/reports
# The first two derive from the Service's cluster IP.
varying: [flotilla/target, flotilla/digest, scanTypeHash]
setup:
  - send: PATCH /api/v1/namespaces/RUN
    body: {metadata: {labels: {flotilla/discovery: enabled}}}
  - send: POST /api/v1/namespaces/securecodebox-system/configmaps
    body:
      metadata: {name: RUN}
      data:
        config.yaml: |
          discovery:
            templates:
              - name: ports
                kind: Service
                spec: {interval: 24h, scanSpec: {scanType: probe, parameters: ["{{port}}"]}}
  - send: POST /apis/execution.securecodebox.io/v1/namespaces/RUN/scantypes
    body:
      apiVersion: execution.securecodebox.io/v1
      kind: ScanType
      metadata: {name: probe}
      spec:
        extractResults: {type: ports, location: /home/securecodebox/ports.xml}
        jobTemplate:
          spec:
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
  - send: POST /api/v1/namespaces/RUN/pods
    body: {metadata: {name: web}, spec: {containers: [{name: web, image: localhost/web}]}}
  - send: PATCH /api/v1/namespaces/RUN/pods/web/status
    body: {status: {podIP: 10.88.0.5, podIPs: [{ip: 10.88.0.5}]}}
  - send: POST /apis/discovery.k8s.io/v1/namespaces/RUN/endpointslices
    body:
      metadata: {name: web, labels: {kubernetes.io/service-name: web}}
      addressType: IPv4
      endpoints: [{addresses: [10.88.0.5]}]
steps:
  - name: create
    do:
      - send: POST /api/v1/namespaces/RUN/services
        body: {metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
    expect: [status.state=Done, summary.fail=0]
  # The label keeps the next run's scanner running.
  - name: template
    do:
      - send: PATCH /api/v1/namespaces/securecodebox-system/configmaps/RUN
        body:
          data:
            config.yaml: |
              discovery:
                templates:
                  - name: ports
                    kind: Service
                    labels: {testbed/jobs: scanner}
                    spec: {interval: 24h, scanSpec: {scanType: probe, parameters: ["{{port}}"]}}
    expect: [metadata.labels.testbed/jobs=scanner]
  - name: rerun
    do:
      - send: PATCH /apis/execution.securecodebox.io/v1/namespaces/RUN/scantypes/probe
        body: {spec: {jobTemplate: {spec: {backoffLimit: 2}}}}
      - send: PATCH /apis/openreports.io/v1alpha1/namespaces/RUN/reports/scan-ports-web-80-95e0557c
        body: {summary: {fail: 7}}
    expect: [status.state=Scanning, summary.fail=0]
  - name: foreign
    do:
      - send: PATCH /apis/discovery.k8s.io/v1/namespaces/RUN/endpointslices/web
        body: {endpoints: [{addresses: [192.0.2.9]}]}
    expect: [spec.suspend=true, "!status.state=Scanning", "!status.lastScheduleTime"]
  - name: "off"
    do:
      - send: PATCH /api/v1/namespaces/securecodebox-system/configmaps/RUN
        body: {data: {config.yaml: "{}"}}
    expect: [unchecked-because]
  # The foreign endpoint is still there, so the schedule stays suspended.
  - name: "on"
    do:
      - send: PATCH /api/v1/namespaces/securecodebox-system/configmaps/RUN
        body:
          data:
            config.yaml: |
              discovery:
                templates:
                  - name: ports
                    kind: Service
                    spec: {interval: 24h, scanSpec: {scanType: probe, parameters: ["{{port}}"]}}
    expect: ["!unchecked-because", spec.suspend=true, "!status.state=Scanning"]
  - name: delete
    do:
      - send: DELETE /api/v1/namespaces/RUN/services/web
    expect: ["!scheduledscans/", "!scans/"]
