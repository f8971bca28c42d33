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
