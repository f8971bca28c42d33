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
