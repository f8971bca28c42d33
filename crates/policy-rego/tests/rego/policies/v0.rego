# Rule forms, statement order and scopes in Rego v0.
package v0

import data.lib.images
import data.lib.images.registry as host_of

o := input.review.object

containers[c] { c := o.spec.containers[_] } { c := o.spec.initContainers[_] }

violation[{"msg": msg}] {
	o.spec.replicas > input.parameters.max
	msg := "chained, first"
} {
	o.metadata.labels.owner
	msg := "chained, second"
}

violation[{"msg": "line that starts with a bracket"}] {
	spread := o.spec.replicas
	(spread - input.parameters.max) > 1
	[spread] != [0]
}

violation[{"msg": "statements out of order", "details": [a, z]}] {
	a = z + 1
	count(m, z)
	m = o.spec.containers
}

violation[{"msg": "loop order", "details": pairs}] {
	pairs := [[z, a] | z := o.spec.containers[_].name; a := input.parameters.repos[_]]
}

violation[{"msg": "index bound later", "details": name}] {
	last := count(o.spec.containers) - 1
	name := o.spec.containers[last].name
	o.spec.containers[last].image
}

violation[{"msg": "shared index", "details": i}] {
	startswith(o.spec.containers[i].image, input.parameters.repos[i])
}

violation[{"msg": "closure", "details": [n, found]}] {
	found = [c.name | c = o.spec.containers[_]; c.name != n]
	n = o.spec.containers[_].name
}

violation[{"msg": "shadow", "details": [o, inner]}] {
	o := 1
	inner := [o | o := input.parameters.repos[_]]
}

violation[{"msg": "patterns", "details": [repo, tag, cpu, a, b]}] {
	[repo, tag] := split(containers[c].image, ":")
	{"cpu": cpu, "memory": _} := c.resources.limits
	[a, 1] = [c.name, b]
}

tagged[{"name": c.name, "kind": "main"}] { c := o.spec.containers[_] }

tagged[{"name": c.name, "kind": "init"}] { c := o.spec.initContainers[_] }

violation[{"msg": "set pattern", "details": name}] { tagged[{"name": name, "kind": "init"}] }

image_of[c.name] = c.image { containers[c] }

image_of["fixed"] = "none"

default size = "unknown"

size = "large" { o.spec.replicas > 5 }

size = "small" { o.spec.replicas <= 5 }

grade(n) = "high" { n > 5 } else = "low" { n > 0 } else = "none"

pair("a", x, x) = 1

pair([first, _], _, _) = first

either(x) { x == 7 } { x == 8 }

off(_) = false

violation[{"msg": "rules", "details": [image_of, size, pair("a", 2, 2), pair([3, 4], 0, 0), off(1)]}] { true }

violation[{"msg": "functions", "details": grade(o.spec.replicas)}] { either(o.spec.replicas); not off(1) }

violation[{"msg": "libraries", "details": [host_of(c.image), images.count_of, data.lib.images]}] { containers[c] }

violation[{"msg": "walk", "details": path}] { walk(o, [path, "web"]) }

violation[{"msg": "inventory", "details": [ns, name]}] {
	other := data.inventory.namespace[ns][_].Service[name]
	other.spec.selector.owner == o.metadata.labels.owner
	data.inventory.cluster.v1.Namespace[ns]
}

violation[{"msg": "whole input", "details": [key | input[key]]}] { print("unseen", o.missing) }

violation[{"msg": "words that are keywords in v1", "details": in}] { every := 1; in := every }

scale("1") = 1000 { true }

scale("1Gi") = false

violation[{"msg": "table", "details": [key, scale(amount)]}] { amount := containers[_].resources.limits[key] }

violation[{"msg": "not in the table"}] { not scale(o.kind) }

by_field[{"field": field, "name": c.name}] { c := o.spec[field][_] }

by_field[{"field": "none", "name": o.kind}]

violation[{"msg": "narrowed set", "details": [a, b]}] {
	by_field[{"field": "containers", "name": a}]
	by_field[{"field": "initContainers", "name": b}]
	not by_field[{"field": "none", "name": "web"}]
}

also_whole[{"field": field}] { o.spec[field] }

violation[{"msg": "set read both ways", "details": count(also_whole)}] { also_whole[{"field": "replicas"}] }

# Definitions that hold together, around calls of another such function.
doubled(n) = 2 * n { grade_of(n) }

doubled(n) = n + n { not grade_of(0) } else = 0

grade_of(n) = "odd" { n % 2 == 1 }

grade_of(n) = "even" { n % 2 == 0; n > 0 }

violation[{"msg": "competing definitions", "details": doubled(count(o.spec.containers))}] { true }

parts_of(text) = split(text, "/")

violation[{"msg": "loop order after a call and a literal", "details": [first, second]}] {
	first := [[a, b] | parts := parts_of(o.spec.containers[0].image); a := parts[_]; b := input.parameters.repos[_]]
	second := [[a, b] | kind := o.kind; both := [kind, o.metadata.name]; a := both[_]; b := input.parameters.repos[_]]
}

violation[{"msg": "constant head after a call"}] { unused := parts_of(o.kind) }

violation[{"msg": "constant head after a literal"}] { name := o.metadata.name; unused := [name, o.kind] }
