apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: constrainttemplates.templates.gatekeeper.sh
spec:
  group: templates.gatekeeper.sh
  scope: Cluster
  names: {kind: ConstraintTemplate, plural: constrainttemplates}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: created, type: boolean, jsonPath: .status.created}
        - {name: age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A policy in Rego or CEL, and the schema of its constraints' parameters.
          type: object
          properties:
            status: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                targets: &targets {type: array, items: *open}
                crd:
                  type: object
                  properties:
                    spec:
                      type: object
                      properties:
                        names: &names
                          type: object
                          properties:
                            kind: {type: string}
                            shortNames: &strings {type: array, items: {type: string}}
                        validation:
                          type: object
                          default: {}
                          properties:
                            legacySchema: {type: boolean, default: false}
                            openAPIV3Schema: *open
    # The older versions differ in one default.
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: &legacy
        openAPIV3Schema:
          type: object
          properties:
            status: *open
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                targets: *targets
                crd:
                  type: object
                  properties:
                    spec:
                      type: object
                      properties:
                        names: *names
                        validation:
                          type: object
                          default: {}
                          properties:
                            legacySchema: {type: boolean, default: true}
                            openAPIV3Schema: *open
    - name: v1alpha1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *legacy
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configs.config.gatekeeper.sh
spec:
  group: config.gatekeeper.sh
  scope: Namespaced
  names: {kind: Config, plural: configs}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: Namespaces that the audit skips, and kinds that Rego sees as data.inventory.
          type: object
          properties:
            status: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                match:
                  type: array
                  items:
                    type: object
                    properties:
                      excludedNamespaces: &strings {type: array, items: {type: string}}
                      processes: *strings
                sync:
                  type: object
                  properties:
                    syncOnly:
                      type: array
                      items:
                        type: object
                        properties: {group: &text {type: string}, version: *text, kind: *text}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: syncsets.syncset.gatekeeper.sh
spec:
  group: syncset.gatekeeper.sh
  scope: Cluster
  names: {kind: SyncSet, plural: syncsets}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: More kinds that Rego sees as data.inventory.
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                gvks:
                  type: array
                  items:
                    type: object
                    properties: {group: &text {type: string}, version: *text, kind: *text}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: constraintpodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: ConstraintPodStatus, plural: constraintpodstatuses}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could load one Constraint.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: constrainttemplatepodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: ConstraintTemplatePodStatus, plural: constrainttemplatepodstatuses}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could load one ConstraintTemplate.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
