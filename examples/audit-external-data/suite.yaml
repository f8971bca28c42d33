# Run with: audit-manager verify examples/audit-external-data
# gator cannot run these, as it has no external_data.
apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
metadata:
  name: external-data
tests:
  - name: answering
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    expansion: policies/expansion.yaml
    providers: [recorded/up.yaml]
    cases:
      - name: values-and-errors
        object: workloads/pod-mixed.yaml
        assertions:
          - violations: 2
          - message: ^image web:1.4 is unsigned$
          - message: "^image tool:gone cannot be checked: no such tag$"
      - name: by-tag
        object: workloads/deployment-web.yaml
        assertions:
          - {violations: 1, message: image web:1.4 is unsigned}
  - name: mutated
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    expansion: policies/expansion.yaml
    mutators: [policies/mutator.yaml]
    providers: [recorded/up.yaml]
    cases:
      - name: by-digest
        object: workloads/deployment-web.yaml
        assertions:
          - violations: no
  - name: failing
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    providers: [recorded/down.yaml]
    cases:
      - name: never-passes
        object: workloads/pod-mixed.yaml
        assertions:
          - violations: 1
          - message: the key store is sealed
