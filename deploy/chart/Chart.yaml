apiVersion: v2
name: flotilla
description: Small Kubernetes controllers for policy audits, ServiceAccount tokens, COSI buckets and security scans
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits vendors' versions, such as 1.33.4-gke.100.
kubeVersion: ">=1.31.0-0"
keywords: [gatekeeper, gardener, cosi, securecodebox]
annotations:
  artifacthub.io/license: Apache-2.0
