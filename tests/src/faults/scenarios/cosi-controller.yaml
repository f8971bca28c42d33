# A claim that gets a new Bucket, and one that binds an existing one.
programs: {cosi-controller: [], cosi-sidecar: [], cosi-driver: []}
bystanders: [cosi-sidecar, cosi-driver]
issues: credential
compare:
  - /apis/objectstorage.k8s.io/v1alpha1/buckets
  - /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketclaims
  - /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketaccesses
  - /api/v1/namespaces/RUN/secrets
varying: [flotilla/checksum]
setup:
  - send: POST /apis/objectstorage.k8s.io/v1alpha1/bucketclasses
    body:
      apiVersion: objectstorage.k8s.io/v1alpha1
      kind: BucketClass
      metadata: {name: RUN}
      driverName: RUN
      deletionPolicy: Delete
  - send: POST /apis/objectstorage.k8s.io/v1alpha1/bucketaccessclasses
    body:
      apiVersion: objectstorage.k8s.io/v1alpha1
      kind: BucketAccessClass
      metadata: {name: RUN}
      driverName: RUN
      authenticationType: Key
      parameters: {accessPolicy: readwrite}
teardown:
  - send: DELETE /apis/objectstorage.k8s.io/v1alpha1/bucketclasses/RUN
  - send: DELETE /apis/objectstorage.k8s.io/v1alpha1/bucketaccessclasses/RUN
steps:
  - name: claim
    do:
      - send: POST /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketclaims
        body:
          apiVersion: objectstorage.k8s.io/v1alpha1
          kind: BucketClaim
          metadata: {name: LIFE}
          spec: {bucketClassName: RUN, protocols: [S3]}
    expect: [bucketclaims/LIFE status.bucketReady=true, store/bucket-UID tags=RUN]
  - name: bind
    do:
      - send: POST /apis/objectstorage.k8s.io/v1alpha1/buckets
        body:
          apiVersion: objectstorage.k8s.io/v1alpha1
          kind: Bucket
          metadata: {name: RUN-old}
          spec: {driverName: RUN, existingBucketID: RUN-old, bucketClassName: "", bucketClaim: {namespace: RUN}, protocols: [S3], deletionPolicy: Retain}
      - send: POST /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketclaims
        body:
          apiVersion: objectstorage.k8s.io/v1alpha1
          kind: BucketClaim
          metadata: {name: old-LIFE}
          spec: {existingBucketName: RUN-old, protocols: [S3]}
    expect: [bucketclaims/old-LIFE status.bucketReady=true, buckets/RUN-old spec.bucketClaim.name=old-LIFE]
  - name: delete
    do:
      - send: DELETE /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketclaims/LIFE
      - send: DELETE /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketclaims/old-LIFE
    expect: ["!LIFE", "!buckets/", "!store/"]
