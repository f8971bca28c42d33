apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  scope: Namespaced
  names: {kind: PolicyReport, plural: policyreports, shortNames: [polr]}
  versions:
    - name: v1alpha2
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
  name: clusterpolicyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  scope: Cluster
  names: {kind: ClusterPolicyReport, plural: clusterpolicyreports, shortNames: [cpolr]}
  versions:
    - name: v1alpha2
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
