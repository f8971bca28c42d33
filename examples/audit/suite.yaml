# Run with: audit-manager verify examples/audit
apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
metadata:
  name: examples
tests:
  - name: pinned-images
    template: policies/templates/pinned-images.yaml
    constraint: policies/constraints/pinned-images.yaml
    cases:
      - name: version
        object: workloads/deployment-web.yaml
        assertions:
          - violations: no
      - name: latest
        object: workloads/deployment-search.yaml
        assertions:
          - {violations: 1, message: "^image search:latest is not pinned"}
      - name: no-tag
        object: workloads/pod-debug.yaml
        assertions:
          - {violations: 1, message: "^image busybox is not pinned"}
  - name: owned-namespaces
    template: policies/templates/required-labels.yaml
    constraint: policies/constraints/owned-namespaces.yaml
    cases:
      - name: owned
        object: workloads/namespace-shop.yaml
        assertions:
          - violations: no
      - name: unowned
        object: workloads/namespace-lab.yaml
        assertions:
          - {violations: 1, message: '^label "owner" is missing$'}
  - name: memory-ceiling
    template: policies/templates/memory-ceiling.yaml
    constraint: policies/constraints/memory-ceiling.yaml
    cases:
      - name: below
        object: workloads/deployment-web.yaml
        assertions:
          - violations: no
      - name: above
        object: workloads/deployment-search.yaml
        assertions:
          - {violations: 1, message: "^indexer may use more than 1Gi of memory$"}
  - name: ingress-backends
    template: policies/templates/ingress-backends.yaml
    constraint: policies/constraints/ingress-backends.yaml
    cases:
      - name: present
        object: workloads/ingress-web.yaml
        inventory: [workloads/service-web.yaml]
        assertions:
          - violations: no
      - name: absent
        object: workloads/ingress-pay.yaml
        inventory: [workloads/service-web.yaml]
        assertions:
          - {violations: 1, message: "^Service checkout does not exist$"}
