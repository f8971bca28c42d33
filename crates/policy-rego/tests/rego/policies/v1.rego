# Rule forms and keywords of Rego v1.
package v1

spec := input.review.object.spec

violation contains {"msg": "every"} if {
	limit := count(input.parameters.repos)
	every i, c in spec.containers {
		i < limit
		some repo in input.parameters.repos
		contains(c.image, repo)
	}
}

violation contains {"msg": "nested every"} if every c in spec.containers {
	every key, value in c.resources.limits { count(key) > 2; value != "" }
}

violation contains {"msg": "every over a constant scalar"} if every x in 42 { x }

violation contains {"msg": "every over a scalar"} if every x in spec.replicas { x }

violation contains {"msg": "some", "details": [key, value]} if some key, value in input.review.object.metadata.labels

violation contains {"msg": "some pattern", "details": name} if {
	some {"name": name, "image": _} in spec.initContainers
}

violation contains {"msg": "pair"} if "owner", "team-a" in input.review.object.metadata.labels

violation contains {"msg": "set in front"} if {spec.replicas, 1} == {1, 7}

violation contains {"msg": "union, not comprehension", "details": [{1} | {spec.replicas}, 2]}

limits[c.name][resource] := amount if {
	some c in spec.containers
	some resource, amount in c.resources.limits
}

users[resource] contains c.name if {
	some c in spec.containers
	some resource, _ in c.resources.limits
}

named[c.name] if some c in spec.containers

settings.scale.replicas := spec.replicas

settings.scale.twice := 2 * settings.scale.replicas

settings.names contains c.name if some c in spec.containers

default cpu(_) := "none"

cpu(c) := c.resources.limits.cpu

default level(_) := 0

level(n) := 1 if n == 1

level(n) := 2 if n > 1

default strict := false

strict if input.parameters.max

answer() := 42

violation contains {"msg": "documents", "details": [limits, users, named, settings, strict, answer]}

violation contains {"msg": "defaults", "details": [cpu(c), level(count(c)), level(0)]} if some c in spec.containers

violation contains {"msg": "precedence", "details": [
	1 + 2 * 3 - 4 / 2,
	7 % 4 - -1,
	{1, 2} & {2} | {3},
	1 < 2 == true,
	1 in [1] in [true],
	spec.replicas -1,
	{"default": 1}.default,
	`raw\n"#!`,
]}
