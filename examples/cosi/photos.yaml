# An application's bucket, with one Secret for writing and one for reading.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: photos
spec:
  bucketClassName: standard
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: uploader
spec:
  bucketClaimName: photos
  bucketAccessClassName: read-write
  credentialsSecretName: uploader
  protocol: S3
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: gallery
spec:
  bucketClaimName: photos
  bucketAccessClassName: read-only
  credentialsSecretName: gallery
  protocol: S3
