# Run with: audit-manager verify examples/audit-mutation
# gator verify has no `mutators`. Compare with: gator test -f policies -f workloads
apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
metadata:
  name: mutation
tests:
  - name: mutated
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    expansion: policies/expansion.yaml
    mutators: [policies/mutators.yaml]
    cases:
      - name: all-mended
        object: workloads/deployment-shop.yaml
        assertions:
          - violations: no
      - name: opted-out
        object: workloads/deployment-legacy.yaml
        assertions:
          - violations: 2
          - message: may run as root
          - message: image legacy:0.9 is not from the mirror
  - name: not-mutated
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    expansion: policies/expansion.yaml
    cases:
      - name: nothing-mended
        object: workloads/deployment-shop.yaml
        assertions:
          - violations: 4
