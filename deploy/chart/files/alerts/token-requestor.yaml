# Prometheus rules. The shortest token, of 10 minutes, is renewed with 96 seconds or more to spare.
groups:
  - name: token-requestor
    rules:
      - alert: TokenAboutToExpire
        expr: token_requestor_soonest_expiry_seconds < 90
        labels:
          severity: critical
        annotations:
          summary: A token has under 90 seconds left. `token-requestor status` shows which.
      - alert: TokenRenewalOverdue
        expr: token_requestor_overdue_secrets > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Some Secrets have not got the token that is due.
      - alert: TokenRequestFailing
        expr: token_requestor_failing_secrets > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Some requests keep failing. Their Events say why.
      - alert: TokenRequestorHasNoLeader
        expr: absent(token_requestor_secrets)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica is renewing tokens.
