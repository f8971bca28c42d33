apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reports.openreports.io
spec:
  group: openreports.io
  scope: Namespaced
  names: {kind: Report, plural: reports, shortNames: [reps]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: pass, type: integer, jsonPath: .summary.pass}
        - {name: fail, type: integer, jsonPath: .summary.fail}
        - {name: age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What policies found in the objects of one namespace.
          type: object
          # Other tools write these too, with fields of their own.
          x-kubernetes-preserve-unknown-fields: true
          properties:
            summary:
              type: object
              properties: {pass: &count {type: integer}, fail: *count, warn: *count, error: *count, skip: *count}
            results:
              type: array
              items:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required: [policy]
                properties:
                  source: &text {type: string}
                  policy: *text
                  rule: *text
                  message: *text
                  result: {type: string, enum: [pass, fail, warn, error, skip]}
                  scored: {type: boolean}
                  severity: {type: string, enum: [critical, high, medium, low, info]}
                  category: *text
                  timestamp:
                    type: object
                    required: [seconds, nanos]
                    properties: {seconds: {type: integer, format: int64}, nanos: {type: integer, format: int32}}
                  properties: {type: object, additionalProperties: *text}
                  resources: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterreports.openreports.io
spec:
  group: openreports.io
  scope: Cluster
  names: {kind: ClusterReport, plural: clusterreports, shortNames: [creps]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: pass, type: integer, jsonPath: .summary.pass}
        - {name: fail, type: integer, jsonPath: .summary.fail}
        - {name: age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What policies found in cluster-scoped objects.
          type: object
          # Other tools write these too, with fields of their own.
          x-kubernetes-preserve-unknown-fields: true
          properties:
            summary:
              type: object
              properties: {pass: &count {type: integer}, fail: *count, warn: *count, error: *count, skip: *count}
            results:
              type: array
              items:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required: [policy]
                properties:
                  source: &text {type: string}
                  policy: *text
                  rule: *text
                  message: *text
                  result: {type: string, enum: [pass, fail, warn, error, skip]}
                  scored: {type: boolean}
                  severity: {type: string, enum: [critical, high, medium, low, info]}
                  category: *text
                  timestamp:
                    type: object
                    required: [seconds, nanos]
                    properties: {seconds: {type: integer, format: int64}, nanos: {type: integer, format: int32}}
                  properties: {type: object, additionalProperties: *text}
                  resources: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
