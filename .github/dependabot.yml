version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: {interval: weekly}
    groups:
      # Each of these sets compiles only in step.
      kubernetes:
        patterns: [kube, kube-*, k8s-openapi, schemars]
      aws:
        patterns: [aws-*]
      grpc:
        patterns: [tonic*, prost*, protox]
      compatible:
        update-types: [minor, patch]
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: monthly}
    groups:
      actions:
        patterns: ["*"]
  - package-ecosystem: npm
    directory: /crates/audit-report/web
    schedule: {interval: monthly}
    groups:
      web-checks:
        patterns: ["*"]
