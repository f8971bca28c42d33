# Rego v0, with a library.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: pinnedimages
spec:
  crd:
    spec:
      names:
        kind: PinnedImages
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package pinnedimages

        import data.lib.workload

        violation[{"msg": msg}] {
          container := workload.containers[_]
          not pinned(container.image)
          msg := sprintf("image %v is not pinned to a version", [container.image])
        }

        pinned(image) {
          contains(image, "@sha256:")
        }

        # A colon before the last slash belongs to the registry's port.
        pinned(image) {
          regex.match(`:[^/]+$`, image)
          not endswith(image, ":latest")
        }
      libs:
        - |
          package lib.workload

          pod_spec = input.review.object.spec {
            input.review.kind.kind == "Pod"
          } else = input.review.object.spec.template.spec

          containers[container] {
            field := ["containers", "initContainers"][_]
            container := pod_spec[field][_]
          }
