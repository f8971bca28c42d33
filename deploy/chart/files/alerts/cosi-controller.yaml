groups:
  - name: cosi-controller
    rules:
      - alert: CosiControllerHasNoLeader
        expr: absent(leader_election_master_status{job="flotilla-cosi-controller"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica is making Buckets for claims.
