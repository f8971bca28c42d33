apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: signedimages
spec:
  crd:
    spec:
      names:
        kind: SignedImages
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package signedimages

        # One call for all of a pod's images is one request.
        answer := external_data({
          "provider": "signatures",
          "keys": [container.image | container := input.review.object.spec.containers[_]],
        })

        violation[{"msg": msg}] {
          [image, state] := answer.responses[_]
          state != "signed"
          msg := sprintf("image %v is %v", [image, state])
        }

        violation[{"msg": msg}] {
          [image, problem] := answer.errors[_]
          msg := sprintf("image %v cannot be checked: %v", [image, problem])
        }

        violation[{"msg": msg}] {
          answer.system_error != ""
          msg := sprintf("no image can be checked: %v", [answer.system_error])
        }
