# What `not` covers, and what an undefined value does to the rest of a rule.
package negation

import future.keywords.in

o := input.review.object

small(n) { n < 5 }

same(x) = x

violation[{"msg": "call argument"}] { not small(input.review.object.spec.replicas) }

violation[{"msg": "builtin argument"}] { not startswith(input.review.object.kind, "X") }

violation[{"msg": "nested call"}] { not same(input.review.object.spec.replicas) == 1 }

violation[{"msg": "greater"}] { not input.review.object.spec.replicas > 100 }

violation[{"msg": "unequal"}] { not input.review.object.spec.replicas != 7 }

violation[{"msg": "equal"}] { not input.review.object.spec.replicas == 1 }

violation[{"msg": "unify"}] { not input.review.object.spec.replicas = input.parameters.max }

violation[{"msg": "index"}] { not input.review.object.metadata.labels[input.parameters.absent] }

violation[{"msg": "two indexes"}] { not o.metadata[o.kind][input.parameters.label] }

violation[{"msg": "member"}] { not input.review.object.kind in input.parameters.repos }

violation[{"msg": "literal"}] { not [o.kind, {"a": o.spec.replicas}] == o.spec.missing }

violation[{"msg": "literal argument"}] { not is_string([o.spec.replicas]) }

violation[{"msg": "output argument"}] { not count(o.spec.containers, 9) }

violation[{"msg": "function output"}] { not same(o.kind, "X") }

violation[{"msg": "reference"}] { not o.spec.paused }

violation[{"msg": "rule"}] { not has_owner }

violation[{"msg": "field of a call"}] { not same(o.metadata).missing }

violation[{"msg": "arithmetic"}] { not o.spec.replicas + 1 == 3 }

violation[{"msg": "long path"}] { not o.spec.containers[0].resources.limits.a.b.c.d.e }

violation[{"msg": "comprehension"}] { not count([c | c := o.spec.containers[_]; c.image]) == 0 }

violation[{"msg": "loop in a nested call"}] { not lower(o.spec.containers[_].name) == "web" }

violation[{"msg": "unknown library rule"}] { not data.lib.nothing.here }

violation[{"msg": "membership", "details": found}] { found := o.kind in input.parameters.repos }

has_owner { o.metadata.labels.owner }

# An undefined head drops that one result only.
violation[{"msg": c.image, "details": c.resources.limits}] { c := o.spec.containers[_] }

violation[{"msg": "heads", "details": [list, by_name]}] {
	list := [c.image | c := o.spec.containers[_]]
	by_name := {c.name: c.resources.limits.cpu | c := o.spec.containers[_]}
}

violation[{"msg": "bad operand", "details": sum}] { sum := o.kind + 1 }

violation[{"msg": "bad collection", "details": x}] { some x in o.kind }

violation[{"msg": "walk"}] { not walk(o.metadata, [["labels", "tier"], "web"]) }
