---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: expansiontemplate.expansion.gatekeeper.sh
spec:
  group: expansion.gatekeeper.sh
  scope: Cluster
  names: {kind: ExpansionTemplate, plural: expansiontemplate}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          description: Which part of a workload describes the objects that it will create.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                applyTo:
                  type: array
                  items:
                    type: object
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings}
                templateSource: &text {type: string}
                enforcementAction: *text
                generatedGVK:
                  type: object
                  properties: {group: *text, version: *text, kind: *text}
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: assign.mutations.gatekeeper.sh
spec:
  group: mutations.gatekeeper.sh
  scope: Cluster
  names: {kind: Assign, plural: assign}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          description: Sets a field of generated objects before they are audited.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                applyTo:
                  type: array
                  items:
                    type: object
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings}
                match: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                location: {type: string}
                parameters: *open
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: assignmetadata.mutations.gatekeeper.sh
spec:
  group: mutations.gatekeeper.sh
  scope: Cluster
  names: {kind: AssignMetadata, plural: assignmetadata}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          description: Adds a label or an annotation to generated objects before they are audited.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                match: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                location: {type: string}
                parameters: *open
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: assignimage.mutations.gatekeeper.sh
spec:
  group: mutations.gatekeeper.sh
  scope: Cluster
  names: {kind: AssignImage, plural: assignimage}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: Rewrites the images of generated objects before they are audited.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                applyTo:
                  type: array
                  items:
                    type: object
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings}
                match: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                location: {type: string}
                parameters: *open
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modifyset.mutations.gatekeeper.sh
spec:
  group: mutations.gatekeeper.sh
  scope: Cluster
  names: {kind: ModifySet, plural: modifyset}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          description: Adds to or takes from a list in generated objects before they are audited.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                applyTo:
                  type: array
                  items:
                    type: object
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings}
                match: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                location: {type: string}
                parameters: *open
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: expansiontemplatepodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: ExpansionTemplatePodStatus, plural: expansiontemplatepodstatuses}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could use one ExpansionTemplate.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mutatorpodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: MutatorPodStatus, plural: mutatorpodstatuses}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could use one mutator.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configpodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: ConfigPodStatus, plural: configpodstatuses}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could use one Config.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerpodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: ProviderPodStatus, plural: providerpodstatuses}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could use one Provider.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectionpodstatuses.status.gatekeeper.sh
spec:
  group: status.gatekeeper.sh
  scope: Namespaced
  names: {kind: ConnectionPodStatus, plural: connectionpodstatuses}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Whether one pod could use one Connection.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providers.externaldata.gatekeeper.sh
spec:
  group: externaldata.gatekeeper.sh
  scope: Cluster
  names: {kind: Provider, plural: providers}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          description: An HTTPS service that policies and mutators ask for data.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                url: {type: string}
                timeout: {type: integer, description: In seconds.}
                caBundle: {type: string, description: "The only roots to trust, as PEM in base64."}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connections.connection.gatekeeper.sh
spec:
  group: connection.gatekeeper.sh
  scope: Namespaced
  names: {kind: Connection, plural: connections}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: Where violations are exported to.
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                driver: {type: string, description: disk or dapr.}
                config: {type: object, x-kubernetes-preserve-unknown-fields: true}
