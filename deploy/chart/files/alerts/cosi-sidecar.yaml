groups:
  - name: cosi-sidecar
    rules:
      # A sidecar takes no Lease until its driver answers.
      - alert: CosiSidecarHasNoLeader
        expr: >-
          absent(up{job=~"flotilla-cosi-sidecar.*"})
          or (count by (namespace, job) (up{job=~"flotilla-cosi-sidecar.*"})
          unless count by (namespace, job) (leader_election_master_status == 1))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica is provisioning a driver's buckets. /readyz says whether the driver answers.
