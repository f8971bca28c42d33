# promtool test rules deploy/chart/tests/alerts.yaml
# Each alert is quiet at the first time and fires at the second. Series have a value a minute.
rule_files: [../files/alerts/*.yaml]
tests:
  - name: A replica that is down for ten minutes, and not another program's
    interval: 1m
    input_series:
      - {series: 'up{job="flotilla-a"}', values: 1x9 0x20}
      - {series: 'up{job="other"}', values: 0x30}
    alert_rule_test:
      - {alertname: FlotillaReplicaDown, eval_time: 19m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FlotillaReplicaDown", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="flotilla-a",severity="warning"}', value: 1}]
  - name: One of three shards loses its holder
    interval: 1m
    input_series:
      - {series: 'flotilla_shards{job="flotilla-a",pod="1"}', values: 3x30}
      - {series: 'flotilla_shards{job="flotilla-a",pod="2"}', values: 3x30}
      - {series: 'flotilla_shards_held{job="flotilla-a",pod="1"}', values: 2x30}
      - {series: 'flotilla_shards_held{job="flotilla-a",pod="2"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: FlotillaShardHasNoLeader, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FlotillaShardHasNoLeader", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{job="flotilla-a",severity="critical"}', value: 1}]
  - name: A change of --shards that does not finish
    interval: 1m
    input_series:
      - {series: 'flotilla_shards_disagree{job="flotilla-a"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: FlotillaShardsDisagree, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FlotillaShardsDisagree", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{job="flotilla-a",severity="warning"}', value: 1}]
  - name: Retries count, and objects that wait for their owner do not
    interval: 1m
    input_series:
      - {series: 'flotilla_failing_objects{job="flotilla-a",controller="c",kind="retry"}', values: 0x9 2x20}
      - {series: 'flotilla_failing_objects{job="flotilla-a",controller="c",kind="stall"}', values: 5x30}
    alert_rule_test:
      - {alertname: FlotillaObjectsKeepFailing, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FlotillaObjectsKeepFailing", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{job="flotilla-a",controller="c",severity="warning"}', value: 1}]
  - name: Refusals count, and conflicts do not
    interval: 1m
    input_series:
      - {series: 'rest_client_requests_total{job="flotilla-a",code="200"}', values: 0+10x60}
      - {series: 'rest_client_requests_total{job="flotilla-a",code="409"}', values: 0+10x60}
      - {series: 'rest_client_requests_total{job="flotilla-a",code="403"}', values: 0x19 100+100x40}
    alert_rule_test:
      - {alertname: FlotillaApiRequestsFailing, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FlotillaApiRequestsFailing", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{job="flotilla-a",severity="warning"}', value: 1}]
  - name: The log stops being read
    interval: 1m
    input_series:
      - {series: 'flotilla_log_lines_dropped_total{job="flotilla-a"}', values: 0x9 50x5}
    alert_rule_test:
      - {alertname: FlotillaLogLinesDropped, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FlotillaLogLinesDropped", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="flotilla-a",severity="warning"}', value: 1}]
  - name: The auditor goes away
    interval: 1m
    input_series:
      - {series: 'flotilla_audit_complete', values: 1x14 stale}
    alert_rule_test:
      - {alertname: AuditManagerHasNoLeader, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="AuditManagerHasNoLeader", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{severity="critical"}', value: 1}]
  - name: Coverage has a gap
    interval: 1m
    input_series:
      - {series: 'flotilla_audit_complete', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: AuditIncomplete, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="AuditIncomplete", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
  - name: The export fails
    interval: 1m
    input_series:
      - {series: 'flotilla_audit_outlet_healthy{outlet="export"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: AuditOutletFailing, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="AuditOutletFailing", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{outlet="export",severity="warning"}', value: 1}]
  - name: Audits stop, and one that has not finished yet is not old
    interval: 1m
    input_series:
      - {series: 'gatekeeper_audit_last_run_end_time{job="flotilla-a"}', values: 60+60x9 600x70}
      - {series: 'gatekeeper_audit_last_run_end_time{job="flotilla-b"}', values: 0x80}
    alert_rule_test:
      - {alertname: AuditStale, eval_time: 70m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="AuditStale", alertstate="firing"})
        eval_time: 77m
        exp_samples: [{labels: '{job="flotilla-a",severity="warning"}', value: 1}]
  - name: Statuses cannot be written
    interval: 1m
    input_series:
      - {series: 'flotilla_audit_pending_status_writes', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: AuditStatusesUnwritten, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="AuditStatusesUnwritten", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
  - name: Gatekeeper audits too
    interval: 1m
    input_series:
      - {series: 'flotilla_audit_foreign_status_writes', values: 0x9 4x20}
    alert_rule_test:
      - {alertname: AnotherAuditor, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="AnotherAuditor", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
  - name: A token of ten minutes that is renewed in time, and then is not
    interval: 1m
    input_series:
      - {series: 'token_requestor_soonest_expiry_seconds', values: 576-60x8 576-60x9}
    alert_rule_test:
      - {alertname: TokenAboutToExpire, eval_time: 8m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="TokenAboutToExpire", alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{severity="critical"}', value: 1}]
  - name: A renewal is late
    interval: 1m
    input_series:
      - {series: 'token_requestor_overdue_secrets', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: TokenRenewalOverdue, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="TokenRenewalOverdue", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
  - name: A request keeps failing
    interval: 1m
    input_series:
      - {series: 'token_requestor_failing_secrets', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: TokenRequestFailing, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="TokenRequestFailing", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
  - name: A leader without Secrets goes away
    interval: 1m
    input_series:
      - {series: 'token_requestor_secrets', values: 0x9 stale}
    alert_rule_test:
      - {alertname: TokenRequestorHasNoLeader, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="TokenRequestorHasNoLeader", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{severity="critical"}', value: 1}]
  - name: cosi-controller only stands by
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="flotilla-cosi-controller"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: CosiControllerHasNoLeader, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="CosiControllerHasNoLeader", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{severity="critical"}', value: 1}]
  - name: One of two sidecars has no leader
    interval: 1m
    input_series:
      - {series: 'up{job="flotilla-cosi-sidecar"}', values: 1x30}
      - {series: 'up{job="flotilla-cosi-sidecar-b"}', values: 1x30}
      - {series: 'leader_election_master_status{job="flotilla-cosi-sidecar"}', values: 1x30}
      - {series: 'leader_election_master_status{job="flotilla-cosi-sidecar-b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: CosiSidecarHasNoLeader, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="CosiSidecarHasNoLeader", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{job="flotilla-cosi-sidecar-b",severity="critical"}', value: 1}]
  - name: The operator goes away
    interval: 1m
    input_series:
      - {series: 'flotilla_scans_queued', values: 0x9 stale}
    alert_rule_test:
      - {alertname: ScanOperatorHasNoLeader, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="ScanOperatorHasNoLeader", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{severity="critical"}', value: 1}]
  - name: One Scan fails, and later many
    interval: 1m
    input_series:
      - {series: 'securecodebox_scans_errored_count{job="flotilla-a",scan_type="nmap"}', values: 0x9 1x19 2+1x5}
    alert_rule_test:
      - {alertname: ScansErroring, eval_time: 29m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="ScansErroring", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{scan_type="nmap",severity="warning"}', value: 1}]
  - name: A rollout makes a discovered target unsafe for a moment, and then a rival Ingress for good
    interval: 1m
    input_series:
      - {series: 'flotilla_discovery_targets{schedule_namespace="shop",state="refused"}', values: 1x40}
      - {series: 'flotilla_discovery_targets{schedule_namespace="shop",state="unsafe"}', values: 1 stale _x18 1x20}
    alert_rule_test:
      - {alertname: DiscoveredTargetsNotScanned, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="DiscoveredTargetsNotScanned", alertstate="firing"})
        eval_time: 36m
        exp_samples: [{labels: '{schedule_namespace="shop",severity="warning",state="unsafe"}', value: 1}]
  - name: A long queue that moves, and then does not
    interval: 1m
    input_series:
      - {series: 'flotilla_scans_queued', values: 9x220}
      - {series: 'flotilla_scan_wait_seconds_count', values: 0+1x89 90x130}
    alert_rule_test:
      - {alertname: ScanQueueStuck, eval_time: 150m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="ScanQueueStuck", alertstate="firing"})
        eval_time: 215m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
  - name: An hourly schedule never succeeds, across a failover. Another succeeds, and a third is suspended
    interval: 1m
    input_series:
      - {series: 'flotilla_schedule_overdue_timestamp_seconds{schedule_namespace="lab",schedule="a",pod="1"}', values: 7200x125 stale}
      - {series: 'flotilla_schedule_overdue_timestamp_seconds{schedule_namespace="lab",schedule="a",pod="2"}', values: _x126 7200x20}
      - {series: 'flotilla_schedule_overdue_timestamp_seconds{schedule_namespace="lab",schedule="b"}', values: 7200x59 10800x59 14400x30}
      - {series: 'flotilla_schedule_overdue_timestamp_seconds{schedule_namespace="lab",schedule="c"}', values: 7200x59 stale}
    alert_rule_test:
      - {alertname: ScheduledScanOverdue, eval_time: 135m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="ScheduledScanOverdue", alertstate="firing"})
        eval_time: 136m
        exp_samples: [{labels: '{schedule="a",schedule_namespace="lab",severity="warning"}', value: 1}]
  - name: A schedule succeeds once more, and then no longer
    interval: 1m
    input_series:
      - {series: 'flotilla_schedule_overdue_timestamp_seconds{schedule_namespace="lab",schedule="a"}', values: 7200x59 10800x140}
    alert_rule_test:
      - {alertname: ScheduledScanOverdue, eval_time: 195m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="ScheduledScanOverdue", alertstate="firing"})
        eval_time: 196m
        exp_samples: [{labels: '{schedule="a",schedule_namespace="lab",severity="warning"}', value: 1}]
  - name: A new finding of low severity, then a high one, which is later accepted
    interval: 1m
    input_series:
      - {series: 'flotilla_schedule_new_findings{schedule_namespace="lab",schedule="a",severity="low"}', values: 1x30}
      - {series: 'flotilla_schedule_findings{schedule_namespace="lab",schedule="a",severity="high"}', values: 5x30}
      - {series: 'flotilla_schedule_new_findings{schedule_namespace="lab",schedule="a",severity="high"}', values: 0x9 1x9 0x10}
    alert_rule_test:
      - {alertname: NewHighFinding, eval_time: 9m, exp_alerts: []}
      - {alertname: NewHighFinding, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="NewHighFinding", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{schedule="a",schedule_namespace="lab",severity="warning"}', value: 1}]
  - name: A run whose findings cannot be read
    interval: 1m
    input_series:
      - {series: 'flotilla_schedule_findings_unreadable{schedule_namespace="lab",schedule="a"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: FindingsUnreadable, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate) (ALERTS{alertname="FindingsUnreadable", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{schedule="a",schedule_namespace="lab",severity="warning"}', value: 1}]
