apiVersion: v2
name: flotilla
description: Small Kubernetes controllers for policy audits, ServiceAccount tokens, COSI buckets and security scans
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [gatekeeper, gardener, cosi, securecodebox]
annotations:
  artifacthub.io/license: Apache-2.0
