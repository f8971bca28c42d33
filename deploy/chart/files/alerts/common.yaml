# Go controllers serve metrics of the same names, so these select Flotilla's by the label `job`.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaReplicaDown
        expr: up{job=~"flotilla-.+"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} does not answer."
      - alert: FlotillaShardHasNoLeader
        expr: >-
          sum by (namespace, job) (flotilla_shards_held{job=~"flotilla-.+"})
          < min by (namespace, job) (flotilla_shards{job=~"flotilla-.+"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No replica of {{ $labels.job }} holds one of its Leases. /readyz says why."
      - alert: FlotillaShardsDisagree
        expr: flotilla_shards_disagree{job=~"flotilla-.+"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} stands by, because the other replicas have another --shards."
      - alert: FlotillaObjectsKeepFailing
        expr: sum by (namespace, job, controller) (flotilla_failing_objects{job=~"flotilla-.+", kind="retry"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} keeps retrying {{ $value }} objects. Their Events say why."
      - alert: FlotillaApiRequestsFailing
        expr: >-
          sum by (namespace, job) (rate(rest_client_requests_total{job=~"flotilla-.+", code!~"[1-3]..|404|409|410"}[5m]))
          / sum by (namespace, job) (rate(rest_client_requests_total{job=~"flotilla-.+"}[5m])) > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Over a fifth of the requests of {{ $labels.job }} fail or are refused."
      - alert: FlotillaLogLinesDropped
        expr: increase(flotilla_log_lines_dropped_total{job=~"flotilla-.+"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} drops log lines, because its log cannot be written."
