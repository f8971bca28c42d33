apiVersion: audit.flotilla.dev/v1alpha1
kind: AuditException
metadata:
  name: search-image
spec:
  policies:
    - {kind: PinnedImages, name: pinned-images}
  match:
    namespaces: [shop]
    name: search
  reason: the vendor publishes no versioned image
  expires: "2099-03-01T00:00:00Z"
