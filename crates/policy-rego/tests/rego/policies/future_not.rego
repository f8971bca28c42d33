# With this import, `not` covers all of a statement, or a body in braces.
package future_not

import future.keywords
import future.keywords.not

o := input.review.object

small(n) { n < 5 }

violation[{"msg": "call argument"}] { not small(o.spec.replicas) }

violation[{"msg": "nested call"}] { not lower(o.kind) == "workload" }

violation[{"msg": "index"}] { not o.metadata.labels[input.parameters.label] }

violation[{"msg": "member"}] { not o.kind in input.parameters.repos }

violation[{"msg": "false"}] { not o.spec.paused }

violation[{"msg": "unify"}] { not [o.spec.replicas] = [input.parameters.max] }

violation[{"msg": "comprehension"}] { not count([1 | o.spec.containers[_].image]) == 2 }

violation[{"msg": "walk"}] { not walk(o.metadata, [["labels", "tier"], "web"]) }

violation[{"msg": "bound later", "details": i}] {
	not o.spec.containers[i].name == "web"
	o.spec.containers[i]
}

violation[{"msg": "body"}] { not { some c in o.spec.containers; c.name == "log" } }

violation[{"msg": "loop in a body"}] { not { o.spec.containers[i].name == "setup" } }

violation[{"msg": "outer variable", "details": c.name}] {
	some c in o.spec.containers
	not {
		some repo in input.parameters.repos
		startswith(c.image, repo)
	}
}

violation[{"msg": "shadowed", "details": x}] {
	x := o.kind
	not { x := o.spec.replicas; x > 10 }
}

violation contains {"msg": "twice"} if not { not o.metadata.labels.owner }

violation contains {"msg": "every"} if not { every c in o.spec.containers { c.resources.limits.cpu } }

violation[{"msg": "inventory"}] {
	not { data.inventory.namespace[_].v1.Service[_].spec.selector.owner == o.metadata.labels.owner }
}
