apiVersion: externaldata.gatekeeper.sh/v1beta1
kind: ProviderResponse
metadata:
  name: signatures
response:
  items:
    - {key: "proxy:2.2", value: signed}
    - {key: "web:1.4", value: unsigned}
    - {key: "web@sha256:4f53cda1", value: signed}
    - {key: "tool:gone", error: no such tag}
---
apiVersion: externaldata.gatekeeper.sh/v1beta1
kind: ProviderResponse
metadata:
  name: digests
response:
  idempotent: true
  items:
    - {key: "web:1.4", value: "web@sha256:4f53cda1"}
