use std::cell::RefCell;

use flotilla_policy::gatekeeper::expansion::{Items, Lookup, Mutator, NoProviders};
use serde_json::{Value, json};

use crate::*;

fn mutator(kind: &str, location: &str, parameters: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": "m"}, "spec": {
        "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}],
        "location": location,
        "parameters": parameters,
    }})
}

fn assign(location: &str, value: Value) -> Value {
    mutator("Assign", location, json!({"assign": {"value": value}}))
}

fn label(key: &str) -> Value {
    mutator(
        "AssignMetadata",
        &format!("metadata.labels.{key}"),
        json!({"assign": {"value": "new"}}),
    )
}

fn set(location: &str, operation: &str) -> Value {
    mutator(
        "ModifySet",
        location,
        json!({"operation": operation, "values": {"fromList": [2, 3]}}),
    )
}

fn image(parameters: Value) -> Value {
    mutator("AssignImage", "spec.i", parameters)
}

fn external(location: &str, policy: &str) -> Value {
    mutator(
        "Assign",
        location,
        json!({"assign": {"externalData": {"provider": "p", "failurePolicy": policy, "default": "d"}}}),
    )
}

fn tested(mutator: Value, path: &str, condition: &str) -> Value {
    with(
        mutator,
        "spec.parameters.pathTests",
        json!([{"subPath": path, "condition": condition}]),
    )
}

fn named(name: &str, mutator: Value) -> Value {
    with(mutator, "metadata.name", json!(name))
}

#[test]
#[rustfmt::skip]
fn each_mutator_edits_as_gatekeeper_does() {
    let list = || json!({"c": [{"n": "a"}, {"n": "b", "x": 0}]});
    let cases = [
        (assign("spec.a.'b.c'", json!(1)), json!({}), json!({"a": {"b.c": 1}})),
        (assign("spec.c[n: *].x", json!(1)), list(), json!({"c": [{"n": "a", "x": 1}, {"n": "b", "x": 1}]})),
        (assign("spec.c[n: *].x", json!(1)), json!({}), json!({})),
        (assign("spec.c[n: 80].x", json!(1)), json!({"c": [{"n": "80"}]}), json!({"c": [{"n": "80"}, {"n": 80, "x": 1}]})),
        (assign("spec.c[n: b]", json!({"n": "b"})), list(), json!({"c": [{"n": "a"}, {"n": "b"}]})),
        (assign("spec.c[n: z]", json!({"n": "z"})), json!({}), json!({"c": [{"n": "z"}]})),
        (tested(assign("spec.c[n:*].x", json!(1)), "spec.c[n:*].x", "MustNotExist"), list(), json!({"c": [{"n": "a", "x": 1}, {"n": "b", "x": 0}]})),
        (tested(assign("spec.c[n: z].x", json!(1)), "spec.c[n: z]", "MustExist"), list(), list()),
        (tested(assign("spec.a.b.c", json!(1)), "spec.a.b", "MustExist"), json!({}), json!({})),
        (mutator("Assign", "spec.a", json!({"assign": {"fromMetadata": {"field": "name"}}})), json!({}), json!({"a": "web-pod"})),
        (with(assign("spec.a", json!(1)), "spec.match.source", json!("Original")), json!({}), json!({})),
        (with(assign("spec.a", json!(1)), "spec.match.namespaces", json!(["lab"])), json!({}), json!({})),
        (set("spec.s", "merge"), json!({"s": [3, 1]}), json!({"s": [3, 1, 2]})),
        (set("spec.s", "prune"), json!({"s": [3, 1, 3]}), json!({"s": [1]})),
        (set("spec.a.s", "prune"), json!({}), json!({"a": {}})),
        (image(json!({"assignDomain": "m.io"})), json!({"i": "lib/app:1"}), json!({"i": "m.io/lib/app:1"})),
        (image(json!({"assignPath": "b"})), json!({"i": "localhost:5000/a@sha256:00"}), json!({"i": "localhost:5000/b@sha256:00"})),
        (image(json!({"assignTag": ":2"})), json!({"i": "r.io/a:1@sha256:00"}), json!({"i": "r.io/a:2"})),
    ];
    for (mutator, before, after) in cases {
        let expansion = expand_pod(std::slice::from_ref(&mutator), json!({"spec": before}), &NoProviders);
        assert_eq!(expansion.children[0].object["spec"], after, "{mutator}");
        assert_eq!(expansion.children[0].mutators.len(), usize::from(before != after), "{mutator}");
    }
}

/// The mutator with an entry of `applyTo` for each list of operations.
fn on(operations: Value, mutator: Value) -> Value {
    let entry = |list: &Value| {
        with(
            mutator["spec"]["applyTo"][0].clone(),
            "operations",
            list.clone(),
        )
    };
    let entries = operations.as_array().unwrap().iter().map(entry).collect();
    with(mutator, "spec.applyTo", entries)
}

#[test]
fn only_an_entry_for_every_operation_takes_part_in_expansion() {
    let cases = [
        (json!([null]), true),
        (json!([[]]), true),
        (json!([["*"]]), true),
        (json!([["UPDATE", "CREATE"]]), true),
        (json!([["CREATE"], ["*"]]), true),
        (json!([["CREATE"]]), false),
        (json!([["UPDATE"]]), false),
        (json!([["CREATE"], ["UPDATE"]]), false),
    ];
    for (operations, applies) in cases {
        let mutator = on(operations.clone(), assign("spec.a", json!(1)));
        let children = expand_pod(&[mutator], json!({}), &NoProviders).children;
        assert_eq!(
            children[0].object["spec"]["a"] == 1,
            applies,
            "{operations}"
        );
    }
    for invalid in [
        json!(["DELETE"]),
        json!(["*", "CREATE"]),
        json!(["CREATE", "CREATE"]),
        json!("CREATE"),
    ] {
        let loaded = Mutator::load(&on(json!([[], invalid]), assign("spec.a", json!(1))));
        assert_eq!(loaded.err().unwrap().field, "spec.applyTo[1].operations");
    }
}

#[test]
fn mutators_disagree_only_on_an_operation_that_they_share() {
    for (other, disabled) in [("UPDATE", 0), ("CREATE", 2), ("*", 2)] {
        let map = on(json!([["CREATE"]]), assign("spec.a.b", json!(1)));
        let list = on(json!([[other]]), assign("spec.a[n: *].b", json!(1)));
        assert_eq!(
            expander(&[], &[map, named("other", list)]).1.len(),
            disabled
        );
    }
}

#[test]
fn mutators_run_by_kind_and_name_until_nothing_changes() {
    let needs_label = with(
        assign("spec.late", json!(1)),
        "spec.match.labelSelector.matchLabels.added",
        json!("new"),
    );
    let mutators = [
        named("added", label("added")),
        named("kept", label("kept")),
        named("z", assign("spec.last", json!("z"))),
        named("a", assign("spec.last", json!("a"))),
        needs_label,
    ];
    let expansion = expand_pod(
        &mutators,
        json!({"metadata": {"labels": {"kept": "old"}}}),
        &NoProviders,
    );
    let pod = &expansion.children[0].object;
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"added": "new", "kept": "old"})
    );
    assert_eq!(pod["spec"], json!({"last": "z", "late": 1}));
}

#[test]
fn a_child_that_cannot_be_mutated_is_not_audited() {
    let cases = [
        (
            assign("spec.i.x", json!(1)),
            "what should hold x is not a map",
        ),
        (assign("spec.i[n: *].x", json!(1)), "i is not a list"),
        (set("spec.i", "merge"), "i is not a list"),
        (image(json!({"assignTag": ":1"})), "i is not a string"),
        (
            with(label("a"), "spec.match.namespaceSelector", json!({})),
            "needs the Namespace shop",
        ),
    ];
    for (mutator, problem) in cases {
        let expansion = expand_pod(&[mutator], json!({"spec": {"i": 1}}), &NoProviders);
        assert!(
            expansion.children.is_empty() && expansion.failures[0].message.contains(problem),
            "{expansion:?}"
        );
    }
}

#[test]
fn mutators_that_disagree_on_a_shape_are_both_disabled() {
    let one = || json!(1);
    let cases = [
        (
            assign("spec.a.b", one()),
            assign("spec.a[n: *].b", one()),
            true,
        ),
        (
            assign("spec.a[k: *].b", one()),
            assign("spec.a[n: *].b", one()),
            true,
        ),
        (
            set("spec.a", "merge"),
            assign("spec.a[n: *].b", one()),
            true,
        ),
        (
            image(json!({"assignTag": ":1"})),
            assign("spec.i.b", one()),
            true,
        ),
        (external("spec.a", "Fail"), assign("spec.a.b", one()), true),
        (
            assign("spec.a", one()),
            assign("spec.a[n: *].b", one()),
            false,
        ),
        (
            assign("spec.a[n: x].b", one()),
            assign("spec.a[n: *].c", one()),
            false,
        ),
    ];
    for (a, b, disagree) in cases {
        let (_, disabled) = expander(
            &[],
            &[
                named("a", a.clone()),
                b,
                named("c", assign("spec.other", one())),
            ],
        );
        assert_eq!(disabled.len(), if disagree { 2 } else { 0 }, "{a}");
    }
}

#[test]
#[rustfmt::skip]
fn an_invalid_mutator_names_its_field() {
    let locations = ["", "a.", "a..b", "1a", "a[n]", "a[n: x", "a[n: x][n: y]", "'a", "a/b", "a[n: 99999999999999999999].b", "metadata.name", "a[n: *]", "a[n: x].n"];
    let mut cases = locations.map(|location| (assign(location, json!(1)), "spec.location")).to_vec();
    cases.extend([
        (label("a.b"), "spec.location"),
        (set("a[n: x]", "merge"), "spec.location"),
        (set("a", "add"), "spec.parameters.operation"),
        (assign("a[n: x]", json!({"n": "y"})), "spec.parameters.assign.value"),
        (mutator("Assign", "a", json!({})), "spec.parameters.assign"),
        (tested(assign("a.b", json!(1)), "b", "MustExist"), "spec.parameters.pathTests[0].subPath"),
        (with(assign("a", json!(1)), "spec.applyTo", json!([])), "spec.applyTo"),
        (with(assign("a", json!(1)), "spec.match.source", json!("Both")), "spec.match.source"),
        (image(json!({})), "spec.parameters"),
        (image(json!({"assignDomain": "host"})), "spec.parameters.assignDomain"),
        (image(json!({"assignPath": "a.io/b"})), "spec.parameters.assignPath"),
        (image(json!({"assignTag": "1"})), "spec.parameters.assignTag"),
    ]);
    for (mutator, field) in cases {
        assert_eq!(Mutator::load(&mutator).err().map(|error| error.field).as_deref(), Some(field), "{mutator}");
    }
}

/// Knows only the key `a`, and remembers what it was asked.
#[derive(Default)]
struct Provider(RefCell<Vec<Vec<String>>>);

impl Lookup for Provider {
    fn look_up(&self, _: &str, keys: &[String]) -> Result<Items, String> {
        self.0.borrow_mut().push(keys.to_vec());
        Ok([
            ("a".to_owned(), Ok(json!("A"))),
            ("b".to_owned(), Err("unknown".to_owned())),
        ]
        .into())
    }
}

#[test]
fn external_data_is_asked_for_once_and_follows_its_failure_policy() {
    let pod = |[a, b]: [&str; 2]| json!({"c": [{"i": a}, {"i": b}, {"i": a}]});
    let run = |policy, providers: &dyn Lookup| {
        let expansion = expand_pod(
            &[external("spec.c[n: *].i", policy)],
            json!({"spec": pod(["a", "b"])}),
            providers,
        );
        let failures = Vec::from_iter(
            expansion
                .failures
                .iter()
                .map(|failure| failure.kind == flotilla_policy::FailureKind::Provider),
        );
        (
            expansion
                .children
                .first()
                .map(|child| child.object["spec"].clone()),
            failures,
        )
    };
    let provider = Provider::default();
    assert_eq!(run("Ignore", &provider), (Some(pod(["A", "b"])), vec![]));
    assert_eq!(*provider.0.borrow(), [["a", "b"]]);
    assert_eq!(
        run("UseDefault", &provider),
        (Some(pod(["A", "d"])), vec![])
    );
    assert_eq!(run("Fail", &provider), (None, vec![false]));
    assert_eq!(
        run("Ignore", &NoProviders),
        (Some(pod(["a", "b"])), vec![true])
    );
    assert_eq!(run("Fail", &NoProviders), (None, vec![true]));
}
