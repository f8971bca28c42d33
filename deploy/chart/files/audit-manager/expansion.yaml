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
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings, operations: *strings}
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
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings, operations: *strings}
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
                    properties: {groups: &strings {type: array, items: {type: string}}, versions: *strings, kinds: *strings, operations: *strings}
                match: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                location: {type: string}
                parameters: *open
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
