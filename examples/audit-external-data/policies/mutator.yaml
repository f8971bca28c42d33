# Replaces each tag with the digest that the provider `digests` gives for it.
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: pin-digests
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: *].image"
  parameters:
    assign:
      externalData: {provider: digests, failurePolicy: Ignore}
