# A class whose Secrets also hold three configuration files.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: with-files
  annotations:
    # The shared credentials file of the AWS SDKs, which Velero reads too.
    flotilla/template.credentials: |
      [default]
      aws_access_key_id = {{ accessKeyID }}
      aws_secret_access_key = {{ accessSecretKey }}
    # For rclone. The remote `bucket:` leads straight into the bucket.
    flotilla/template.rclone.conf: |
      [store]
      type = s3
      provider = Other
      endpoint = {{ endpoint }}
      {% if region %}
      region = {{ region }}
      {% endif %}
      access_key_id = {{ accessKeyID }}
      secret_access_key = {{ accessSecretKey }}
      no_check_bucket = true

      [bucket]
      type = alias
      remote = store:{{ bucketName }}
    # For Thanos. In a YAML file, each value gets its own quotes.
    flotilla/template.objstore.yml: |
      type: S3
      config:
        bucket: {{ bucketName }}
        endpoint: {{ host }}
        insecure: {{ insecure }}
        region: {{ region }}
        access_key: {{ accessKeyID }}
        secret_key: {{ accessSecretKey }}
driverName: s3.flotilla
authenticationType: Key
