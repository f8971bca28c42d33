apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: auditexceptions.audit.flotilla.dev
spec:
  group: audit.flotilla.dev
  # A tenant of one namespace must not be able to excuse itself.
  scope: Cluster
  names: {kind: AuditException, plural: auditexceptions}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: state, type: string, jsonPath: .status.state}
        - {name: covered, type: integer, jsonPath: .status.coveredViolations}
        - {name: expires, type: string, jsonPath: .spec.expires}
        - {name: reason, type: string, jsonPath: .spec.reason}
        - {name: message, type: string, jsonPath: .status.message, priority: 1}
        - {name: age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        # Unknown fields are kept, so that the controller can refuse them. If the API server dropped
        # a misspelt clause, the exception would cover more than its author meant. Nulls are kept for
        # the same reason.
        openAPIV3Schema:
          description: Excuses some violations in the audit. It has no effect on admission.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [policies, reason]
              properties:
                policies:
                  description: The policies, by the kind and the name that reports give them.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [kind, name]
                    properties:
                      kind: &word {type: string, minLength: 1}
                      name: &name {type: string, nullable: true, minLength: 1, pattern: '^\*?[^*]*\*?$'}
                      namespace: *name
                      binding: *name
                match:
                  description: The objects, as in a constraint. A workload covers its replicas.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    kinds:
                      type: array
                      nullable: true
                      minItems: 1
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          apiGroups: &strings {type: array, nullable: true, minItems: 1, items: {type: string}}
                          kinds: *strings
                    scope: {type: string, nullable: true, enum: ["*", Cluster, Namespaced]}
                    namespaces:
                      type: array
                      nullable: true
                      minItems: 1
                      items: &namespace {type: string, pattern: '^\*?[-:a-z0-9]*\*?$'}
                    excludedNamespaces: {type: array, nullable: true, items: *namespace}
                    labelSelector: &selector
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        matchLabels: {type: object, nullable: true, additionalProperties: {type: string, nullable: true}}
                        matchExpressions:
                          type: array
                          nullable: true
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: {type: array, items: {type: string}}
                    namespaceSelector: *selector
                    name: *name
                    source: {type: string, nullable: true, enum: [All, Generated, Original]}
                messages:
                  description: Only violations with one of these messages. Each may start or end with a star.
                  type: array
                  nullable: true
                  minItems: 1
                  items: *word
                controls:
                  description: Only violations of one of these controls of Pod Security.
                  type: array
                  nullable: true
                  minItems: 1
                  items: *word
                reason:
                  description: Why the violations are accepted. Reports show it.
                  type: string
                  pattern: '\S'
                  maxLength: 1024
                expires:
                  description: When the violations come back. Without it they never do.
                  type: string
                  format: date-time
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                state: {type: string, enum: [Active, Expired, Invalid]}
                coveredViolations:
                  description: A count of 0 is left out while the audit is incomplete.
                  type: integer
                  format: int64
                message: {type: string, description: "Why it covers nothing, or may cover more."}
