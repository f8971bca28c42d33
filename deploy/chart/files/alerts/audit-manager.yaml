groups:
  - name: audit-manager
    rules:
      - alert: AuditManagerHasNoLeader
        expr: absent(flotilla_audit_complete)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No replica is auditing.
      - alert: AuditIncomplete
        expr: flotilla_audit_complete == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The audit does not cover everything. flotilla_audit_gaps and status.coverage say what it misses.
      - alert: AuditStale
        expr: time() - (gatekeeper_audit_last_run_end_time{job=~"flotilla-.+"} > 0) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No audit has finished for an hour.
      - alert: AuditStatusesUnwritten
        expr: flotilla_audit_pending_status_writes > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Some constraints show old results, because their status cannot be written.
      - alert: AnotherAuditor
        expr: flotilla_audit_foreign_status_writes > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Another auditor writes the same statuses. Turn Gatekeeper's audit off.
      - alert: AuditOutletFailing
        expr: flotilla_audit_outlet_healthy == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Violations do not reach {{ $labels.outlet }}. The log says why."
