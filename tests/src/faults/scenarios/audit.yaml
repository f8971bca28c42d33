# Constraints whose objects and parameters change, one on a kind that cannot be read at first, an
# exception, and the OpenReports of them all.
# The interval is so long that no second audit can make up for a fault.
programs:
  audit-manager: [--audit-interval=600, --audit-status-interval=100ms, --audit-chunk-size=2, --open-reports]
soak: true
issues: credential
faultedLists: [configmaps, secrets]
selectors:
  /constrainttemplates$: [labelSelector, run=RUN]
  /constraints.gatekeeper.sh/: [labelSelector, run=RUN]
  podstatuses$: [labelSelector, internal.gatekeeper.sh/pod=RUN]
  /auditexceptions$: [labelSelector, run=RUN]
  /reports$: [fieldSelector, metadata.namespace=RUN]
  /namespaces$: [fieldSelector, metadata.name=RUN]
  /customresourcedefinitions$: [fieldSelector, metadata.name=flagRUN.constraints.gatekeeper.sh]
compare:
  - /apis/templates.gatekeeper.sh/v1/constrainttemplates?labelSelector=run%3DRUN
  - /apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldSelector=metadata.name%3DflagRUN.constraints.gatekeeper.sh
  - /apis/constraints.gatekeeper.sh/v1beta1/flagRUN
  - /apis/status.gatekeeper.sh/v1beta1/constraintpodstatuses?labelSelector=internal.gatekeeper.sh/pod%3DRUN
  - /apis/status.gatekeeper.sh/v1beta1/constrainttemplatepodstatuses?labelSelector=internal.gatekeeper.sh/pod%3DRUN
  - /apis/audit.flotilla.dev/v1alpha1/auditexceptions?labelSelector=run%3DRUN
  - /apis/openreports.io/v1alpha1/namespaces/RUN/reports
# An object that comes or goes causes no write by itself, so the counts of objects lag. A report's
# digest is of names and UIDs.
varying: [evaluatedObjects, pass, flotilla/passes, flotilla/digest, timestamp]
steps:
  - name: template
    do:
      - send: POST /apis/templates.gatekeeper.sh/v1/constrainttemplates
        body:
          apiVersion: templates.gatekeeper.sh/v1
          kind: ConstraintTemplate
          metadata: {name: flagRUN, labels: {run: RUN}}
          spec:
            crd:
              spec:
                names: {kind: FlagRUN}
                validation:
                  openAPIV3Schema: {type: object, properties: {value: {type: string}}}
            targets:
              - target: admission.k8s.gatekeeper.sh
                rego: |
                  package flag
                  violation[{"msg": "bad"}] {
                    input.review.object.metadata.labels.bad == input.parameters.value
                  }
      - send: POST /api/v1/namespaces/RUN/configmaps
        body: {metadata: {name: a-LIFE, labels: {bad: green}}}
      - send: POST /api/v1/namespaces/RUN/configmaps
        body: {metadata: {name: b-LIFE}}
      # Alone on the last page.
      - send: POST /api/v1/namespaces/RUN/configmaps
        body: {metadata: {name: c-LIFE, labels: {bad: red}}}
      - send: POST /api/v1/namespaces/RUN/secrets
        body: {metadata: {name: LIFE, labels: {bad: red}}}
    expect: [constrainttemplates/flagRUN status.created=true, status.acceptedNames.kind=FlagRUN]
  - name: create
    do:
      - send: POST /apis/constraints.gatekeeper.sh/v1beta1/flagRUN
        body:
          apiVersion: constraints.gatekeeper.sh/v1beta1
          kind: FlagRUN
          metadata: {name: red-LIFE, labels: {run: RUN}}
          spec: {match: {kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}, parameters: {value: red}}
      - send: POST /apis/constraints.gatekeeper.sh/v1beta1/flagRUN
        body:
          apiVersion: constraints.gatekeeper.sh/v1beta1
          kind: FlagRUN
          metadata: {name: other-LIFE, labels: {run: RUN}}
          spec: {match: {kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}, parameters: {value: blue}}
    expect:
      - red-LIFE status.totalViolations=1
      - other-LIFE status.totalViolations=0
      - red-LIFE-HASH summary.fail=1
      - "!coverage.complete=false"
  - name: change
    do:
      - send: PATCH /apis/constraints.gatekeeper.sh/v1beta1/flagRUN/other-LIFE
        body: {spec: {parameters: {value: green}}}
      - send: PATCH /api/v1/namespaces/RUN/configmaps/b-LIFE
        body: {metadata: {labels: {bad: red}}}
    expect:
      - red-LIFE status.totalViolations=2
      - other-LIFE status.totalViolations=1
      - red-LIFE-HASH summary.fail=2
      - other-LIFE-HASH summary.fail=1
      - "!coverage.complete=false"
  - name: except
    do:
      - send: POST /apis/audit.flotilla.dev/v1alpha1/auditexceptions
        body:
          apiVersion: audit.flotilla.dev/v1alpha1
          kind: AuditException
          metadata: {name: RUN-LIFE, labels: {run: RUN}}
          spec: {policies: [{kind: FlagRUN, name: red-LIFE}], match: {name: b-LIFE}, reason: it is known}
    expect:
      - auditexceptions/RUN-LIFE status.coveredViolations=1
      - red-LIFE status.totalViolations=1
      - red-LIFE-HASH summary.skip=1
  - name: blind
    forbid: secrets
    do:
      - send: POST /apis/constraints.gatekeeper.sh/v1beta1/flagRUN
        body:
          apiVersion: constraints.gatekeeper.sh/v1beta1
          kind: FlagRUN
          metadata: {name: hidden-LIFE, labels: {run: RUN}}
          spec: {match: {kinds: [{apiGroups: [""], kinds: [Secret]}]}, parameters: {value: red}}
    expect:
      - hidden-LIFE status.coverage.complete=false
      - "!hidden-LIFE status.totalViolations"
      - red-LIFE status.coverage.complete=true
  - name: see
    do:
      - send: DELETE /api/v1/namespaces/RUN/configmaps/b-LIFE
    expect:
      - hidden-LIFE status.totalViolations=1
      - hidden-LIFE-HASH summary.fail=1
      - auditexceptions/RUN-LIFE status.coveredViolations=0
      - red-LIFE-HASH summary.skip=0
      - red-LIFE status.totalViolations=1
      - "!coverage.complete=false"
  - name: delete
    do:
      - send: DELETE /apis/constraints.gatekeeper.sh/v1beta1/flagRUN/red-LIFE
      - send: DELETE /apis/constraints.gatekeeper.sh/v1beta1/flagRUN/other-LIFE
      - send: DELETE /apis/constraints.gatekeeper.sh/v1beta1/flagRUN/hidden-LIFE
      - send: DELETE /apis/audit.flotilla.dev/v1alpha1/auditexceptions/RUN-LIFE
      - send: DELETE /apis/templates.gatekeeper.sh/v1/constrainttemplates/flagRUN
      - send: DELETE /api/v1/namespaces/RUN/configmaps/a-LIFE
      - send: DELETE /api/v1/namespaces/RUN/configmaps/c-LIFE
      - send: DELETE /api/v1/namespaces/RUN/secrets/LIFE
    expect: ["!RUN"]
