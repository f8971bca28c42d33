# Template strings, in each place where a string can stand.
package templates

o := input.review.object

violation contains {"msg": $"{o.metadata.name} has {o.spec.replicas} of {input.parameters.max}"}

violation contains {"msg": $"image {c.image} of {c.name} has {c.resources}"} if some c in o.spec.containers

violation contains {"msg": $"{o.spec.paused} {null} {1.5} {[o.kind, 1]} {{o.kind}} {set()} {{"k": {"}": 1}}}"}

violation contains {"msg": $"calls: {upper(o.kind)} {o.spec.replicas + 1} {o.kind in ["a"]} {0, "a" in ["a"]}"}

violation contains {"msg": $"escapes: \{o} } \\{1} \" \u007b1} \t é"}

violation contains {"msg": $"a	tab"}

violation contains {"msg": $`raw: "\n" \{o} \\{o} {
	o.kind # a comment with } and `
}
end`}

violation contains {"msg": $"nested: {$"<{o.kind}>"} {[$`{c.name}` | some c in o.spec.containers]}"}

violation contains {"msg": $""}

violation contains {"msg": text} if {
	text := $"bound later: {o.spec.containers[i].name}"
	i = count(o.spec.containers) - 1
}

violation contains {"msg": "compared"} if $"{o.metadata.labels.owner}/{o.metadata.labels.tier}" == "team-a/web"

violation contains {"msg": "negated"} if not $"{o.kind}" == "Workload"

violation contains {"msg": "key", "details": by_key[$"{input.review.object.kind}-web"]}

by_key[$"Workload-{c.name}"] := c.image if some c in o.spec.containers

default fallback := $"none of {2}"

fallback := o.metadata.labels.tier

violation contains {"msg": fallback}

violation contains {"msg": $"flattened: {c.name}"} if {
	some c in array.flatten([o.spec.containers, o.spec.initContainers, o.metadata])
}
