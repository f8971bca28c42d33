apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acceptedfindings.scan.flotilla.dev
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: scan.flotilla.dev
  scope: Namespaced
  names: {kind: AcceptedFinding, plural: acceptedfindings}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Expires, type: string, jsonPath: .spec.expires}
        - {name: Reason, type: string, jsonPath: .spec.reason}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        # Unknown fields and nulls are kept, so that scan-operator can refuse them. If the API
        # server dropped a misspelt clause, the rest would accept more than its author meant.
        openAPIV3Schema:
          description: Accepts some findings of the Scans in its namespace, so that they fail no gate.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [reason]
              properties:
                fingerprints:
                  description: The findings, by the fingerprints that reports give them.
                  type: array
                  nullable: true
                  minItems: 1
                  items: {type: string, minLength: 1}
                match:
                  description: The findings, by patterns in which a star stands for any text.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name: {type: string, nullable: true}
                    category: {type: string, nullable: true}
                    location: {type: string, nullable: true}
                    attributes:
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                maxSeverity:
                  description: Only findings up to this severity, which is informational, low, medium or high.
                  type: string
                  nullable: true
                scanTypes:
                  description: Only findings of Scans of these types.
                  type: array
                  nullable: true
                  minItems: 1
                  items: {type: string, minLength: 1}
                scanLabels:
                  description: Only findings of Scans that have all these labels.
                  type: object
                  nullable: true
                  additionalProperties: {type: string, nullable: true}
                reason:
                  description: Why the findings are accepted. Reports show it.
                  type: string
                  pattern: '\S'
                  maxLength: 1024
                expires:
                  description: When the findings come back. Without it they never do.
                  type: string
                  format: date-time
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                state: {type: string, enum: [Active, Expired, Invalid]}
                message: {type: string, description: Why it is invalid.}
