# Continues v0.rego. It stands apart because one `with` moves the whole policy to regorus.
violation[{"msg": "with", "details": [few, many, size, other]}] {
	few := size with input.review.object.spec.replicas as 1
	many := [c.name | containers[c]] with input as {"review": {"object": {"spec": {"containers": [{"name": o.kind}]}}}}
	other := image_of with containers as {{"name": "n", "image": "i"}}
	not size == "large" with input.review as {}
}
