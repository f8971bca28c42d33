# Written once for each cluster, by its admin.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: standard
driverName: s3.flotilla
deletionPolicy: Delete
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: read-write
  annotations:
    flotilla/secret-format: env
driverName: s3.flotilla
authenticationType: Key
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: read-only
  annotations:
    flotilla/secret-format: env
driverName: s3.flotilla
authenticationType: Key
parameters:
  accessPolicy: readonly
