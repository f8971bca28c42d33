# Run with: audit-manager verify examples/audit-expansion
apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
metadata:
  name: expansion
tests:
  - name: expanded
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    expansion: policies/expansion.yaml
    cases:
      - name: harmless
        object: workloads/deployment-web.yaml
        assertions:
          - violations: no
      - name: deployment
        object: workloads/deployment-agent.yaml
        assertions:
          - violations: 1
          - message: '^\[Implied by workload-pods\] container agent of agent-pod is privileged$'
      - name: two-levels
        object: workloads/cronjob-backup.yaml
        assertions:
          - violations: 1
          - message: '^\[Implied by workload-pods\] container dump of backup-job-pod is privileged$'
      - name: real-pod
        object: workloads/pod-debug.yaml
        assertions:
          - violations: 1
          - message: ^container shell of debug is privileged$
  - name: not-expanded
    template: policies/template.yaml
    constraint: policies/constraint.yaml
    cases:
      - name: deployment
        object: workloads/deployment-agent.yaml
        assertions:
          - violations: no
