# Probes the pod's own loopback. Name only hosts that you may scan.
apiVersion: execution.securecodebox.io/v1
kind: ScheduledScan
metadata:
  name: nightly
  annotations:
    flotilla/spread: 30m
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  suspend: true
  scanSpec:
    scanType: probe
    parameters: [-p, "8080", 127.0.0.1]
