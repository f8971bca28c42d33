apiVersion: syncset.gatekeeper.sh/v1alpha1
kind: SyncSet
metadata:
  name: services
spec:
  gvks:
    - {group: "", version: v1, kind: Service}
