# helm install flotilla deploy/chart -n flotilla-system --create-namespace -f examples/clusters/driver-in-pod.yaml
scanOperator:
  s3:
    endpoint: s3.example.com
    bucket: scans
    keySecret: scan-store

cosiSidecar:
  drivers:
    default:
      # cosi-driver. The Secret has AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,
      # and for MinIO also COSI_DRIVER_BACKEND=minio.
      # It grants keys only on a store that passes `cosi-driver check`.
      container:
        envFrom:
          - secretRef: {name: cosi-driver}
