groups:
  - name: scan-operator
    rules:
      - alert: ScanOperatorHasNoLeader
        expr: absent(flotilla_scans_queued)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica is running Scans.
      - alert: ScansErroring
        expr: sum by (namespace, scan_type) (increase(securecodebox_scans_errored_count{job=~"flotilla-.+"}[1h])) >= 3
        labels:
          severity: warning
        annotations:
          summary: "Scans of type {{ $labels.scan_type }} keep failing. status.errorDescription says why."
      - alert: ScanQueueStuck
        expr: >-
          sum by (namespace) (flotilla_scans_queued) > 0
          unless sum by (namespace) (increase(flotilla_scan_wait_seconds_count[1h])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Scans wait for a slot, and none has started for two hours.
      - alert: DiscoveredTargetsNotScanned
        expr: sum by (namespace, schedule_namespace, state) (flotilla_discovery_targets{state=~"unsafe|over_limit|unchecked"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Targets in {{ $labels.schedule_namespace }} are not scanned ({{ $labels.state }}). The namespace's Events say why."
      - alert: ScheduledScanOverdue
        expr: time() - max by (namespace, schedule_namespace, schedule) (flotilla_schedule_overdue_timestamp_seconds) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "ScheduledScan {{ $labels.schedule_namespace }}/{{ $labels.schedule }} has had no success within two periods. Its Events say why."
      - alert: NewHighFinding
        expr: max by (namespace, schedule_namespace, schedule) (flotilla_schedule_new_findings{severity="high"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "ScheduledScan {{ $labels.schedule_namespace }}/{{ $labels.schedule }} has new findings of high severity. `scan-operator findings --diff` lists them."
      - alert: FindingsUnreadable
        expr: max by (namespace, schedule_namespace, schedule) (flotilla_schedule_findings_unreadable) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The findings of ScheduledScan {{ $labels.schedule_namespace }}/{{ $labels.schedule }} cannot be counted, so new ones go unnoticed. Its Events say why."
