# helm install flotilla deploy/chart -n flotilla-system --create-namespace -f examples/clusters/remote-driver.yaml
scanOperator:
  s3:
    endpoint: s3.example.com
    bucket: scans
    keySecret: scan-store

cosiSidecar:
  drivers:
    default:
      # A driver that runs elsewhere. The Secrets have ca.crt, and tls.crt with tls.key.
      endpoint: tls://cosi-driver.storage.svc:9000
      caSecret: cosi-driver-ca
      clientCertificateSecret: cosi-driver-client
