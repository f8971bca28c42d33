apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bucketclasses.objectstorage.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1979-object-storage-support
spec:
  group: objectstorage.k8s.io
  scope: Cluster
  names:
    kind: BucketClass
    listKind: BucketClassList
    plural: bucketclasses
    singular: bucketclass
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Driver, type: string, jsonPath: .driverName}
        - {name: Policy, type: string, jsonPath: .deletionPolicy}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: How buckets are made.
          type: object
          required: [deletionPolicy, driverName]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            driverName:
              description: The driver that makes them.
              type: string
            deletionPolicy:
              description: Delete removes the bucket from the store with its Bucket object. Anything else keeps it.
              type: string
              default: Retain
            parameters:
              description: Settings that only the driver understands.
              type: object
              additionalProperties: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bucketaccessclasses.objectstorage.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1979-object-storage-support
spec:
  group: objectstorage.k8s.io
  scope: Cluster
  names:
    kind: BucketAccessClass
    listKind: BucketAccessClassList
    plural: bucketaccessclasses
    singular: bucketaccessclass
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Driver, type: string, jsonPath: .driverName}
        - {name: Authentication, type: string, jsonPath: .authenticationType}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: How credentials are made.
          type: object
          required: [authenticationType, driverName]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            driverName:
              description: The driver that makes them.
              type: string
            authenticationType:
              description: Key or IAM.
              type: string
            parameters:
              description: Settings that only the driver understands.
              type: object
              additionalProperties: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bucketclaims.objectstorage.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1979-object-storage-support
spec:
  group: objectstorage.k8s.io
  scope: Namespaced
  names:
    kind: BucketClaim
    listKind: BucketClaimList
    plural: bucketclaims
    singular: bucketclaim
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.bucketReady}
        - {name: Bucket, type: string, jsonPath: .status.bucketName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An application's request for a bucket.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [protocols]
              properties:
                bucketClassName:
                  description: The class of a new bucket.
                  type: string
                existingBucketName:
                  description: A Bucket to bind in place of a new one.
                  type: string
                protocols:
                  description: What the bucket must speak, such as S3.
                  type: array
                  items: {type: string}
            status:
              type: object
              required: [bucketReady]
              properties:
                bucketName:
                  description: The bound Bucket.
                  type: string
                bucketReady:
                  description: Whether that Bucket can be used.
                  type: boolean
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buckets.objectstorage.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1979-object-storage-support
spec:
  group: objectstorage.k8s.io
  scope: Cluster
  names:
    kind: Bucket
    listKind: BucketList
    plural: buckets
    singular: bucket
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.bucketReady}
        - {name: Driver, type: string, jsonPath: .spec.driverName}
        - {name: Policy, type: string, jsonPath: .spec.deletionPolicy}
        - {name: Claim, type: string, jsonPath: .spec.bucketClaim.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One bucket in a store.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [bucketClaim, bucketClassName, driverName, protocols]
              properties:
                driverName:
                  description: The driver that manages it.
                  type: string
                bucketClassName:
                  description: Its class. May be empty.
                  type: string
                bucketClaim:
                  description: The claim that it is bound to or reserved for. Empty lets any claim bind it.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    apiVersion: {type: string}
                    fieldPath: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    resourceVersion: {type: string}
                    uid: {type: string}
                protocols:
                  description: What it speaks, such as S3.
                  type: array
                  items: {type: string}
                parameters:
                  description: Settings that only the driver understands.
                  type: object
                  additionalProperties: {type: string}
                deletionPolicy:
                  description: Delete removes the bucket from the store with its Bucket object. Anything else keeps it.
                  type: string
                  default: Retain
                existingBucketID:
                  description: The ID of a bucket to import in place of making one.
                  type: string
            status:
              type: object
              properties:
                bucketID:
                  description: What the driver calls it.
                  type: string
                bucketReady:
                  description: Whether it exists in the store.
                  type: boolean
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bucketaccesses.objectstorage.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1979-object-storage-support
spec:
  group: objectstorage.k8s.io
  scope: Namespaced
  names:
    kind: BucketAccess
    listKind: BucketAccessList
    plural: bucketaccesses
    singular: bucketaccess
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Granted, type: boolean, jsonPath: .status.accessGranted}
        - {name: Claim, type: string, jsonPath: .spec.bucketClaimName}
        - {name: Secret, type: string, jsonPath: .spec.credentialsSecretName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An application's request for credentials.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [bucketAccessClassName, bucketClaimName, credentialsSecretName]
              properties:
                bucketClaimName:
                  description: A claim in the same namespace.
                  type: string
                bucketAccessClassName:
                  description: The class of the credentials.
                  type: string
                credentialsSecretName:
                  description: The Secret to write. It must not exist yet.
                  type: string
                protocol:
                  description: Which of the bucket's protocols the credentials are for.
                  type: string
                serviceAccountName:
                  description: Whom IAM authentication is for.
                  type: string
            status:
              type: object
              properties:
                accountID:
                  description: What the driver calls the account.
                  type: string
                accessGranted:
                  description: Whether the Secret has been written.
                  type: boolean
