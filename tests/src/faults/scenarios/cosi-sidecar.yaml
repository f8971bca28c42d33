# A bucket and a key that are both removed in the end.
programs: {cosi-controller: [], cosi-sidecar: [], cosi-driver: []}
bystanders: [cosi-controller]
soak: true
issues: key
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
      metadata:
        name: RUN
        annotations: {flotilla/access-templates: "true", flotilla/template.key: "{{ accessSecretKey }}"}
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
  - name: grant
    do:
      - send: POST /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketaccesses
        body:
          apiVersion: objectstorage.k8s.io/v1alpha1
          kind: BucketAccess
          metadata: {name: LIFE}
          spec: {bucketClaimName: LIFE, bucketAccessClassName: RUN, credentialsSecretName: LIFE, protocol: S3}
    expect: [bucketaccesses/LIFE status.accessGranted=true, data.key=<a working key>, store/ba-UID keys=1]
  - name: rotate
    do:
      - send: PATCH /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketaccesses/LIFE
        body:
          metadata:
            annotations: {flotilla/rotate: "1", flotilla/rotate-grace: 0s, flotilla/template.own: "{{ accessSecretKey }}"}
    expect:
      - bucketaccesses/LIFE status.accountID=ba-UID-1
      - data.key=<a working key>
      - data.own=<a working key>
      - "!<a dead key>"
      - store/ba-UID-1 keys=1
      - "!store/ba-UID keys"
      - "!pending-revokes"
      - "!rotate-grace"
      - "!restoresGrace"
  - name: revoke
    do:
      - send: DELETE /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketaccesses/LIFE
    expect: ["!bucketaccesses/", "!secrets/", "!store/ba-", "!bucketaccess-bucket-protection", store/bucket-UID]
  - name: delete
    do:
      - send: DELETE /apis/objectstorage.k8s.io/v1alpha1/namespaces/RUN/bucketclaims/LIFE
    expect: ["!LIFE", "!store/"]
