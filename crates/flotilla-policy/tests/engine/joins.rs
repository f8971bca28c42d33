//! Policies that read the inventory, while it changes.

use std::collections::BTreeMap;

use fastrand::Rng;
use flotilla_policy::{
    Inventory, ObjectRef, Policy, Projection, Reads, Verdict,
    gatekeeper::{Constraint, Options},
};
use serde_json::{Value, json};

use crate::{constraint_of, evaluate, insert, on_large_stack, plain};

const PRELUDE: &str = r#"
o := input.review.object
say(x) := {"msg": sprintf("%v", [x])}
flat(x) := concat(",", sort([h | h := x.spec.hosts[_]]))
only_host(x) := h { h := x.spec.hosts[_] }
"#;

/// Whether an index narrows the search, and the rules.
const POLICIES: &[(bool, &str)] = &[
    (
        true,
        "violation[say([h, n])] { h := o.spec.hosts[_]; x := data.inventory.namespace[_][_].Web[n]; x.spec.hosts[_] == h }",
    ),
    (
        true,
        "violation[say([ns, n])] { x := data.inventory.namespace[ns][_].Web[n]; n != o.metadata.name; flat(x) == flat(o) }",
    ),
    (
        true,
        "violation[say(n)] { o.spec.hosts[_] == data.inventory.namespace[_].v1[_][n].spec.hosts[_] }",
    ),
    (
        true,
        "violation[say(n)] { x := data.inventory.namespace[_].v1.Web[n]; x.spec.port = o.spec.port; x.spec.hosts[i] == o.spec.hosts[i] }",
    ),
    (
        true,
        "violation[say(ns)] { data.inventory.namespace[ns].v1.Web[o.metadata.name] }",
    ),
    (
        true,
        "violation[say(n)] { x := data.inventory.namespace[o.metadata.namespace].v1.Web[n]; x.spec.port == o.spec.port }",
    ),
    (
        true,
        "violation[say(n)] { x := data.inventory.cluster.v1.Zone[n]; x.spec.port == o.spec.port }",
    ),
    (
        true,
        "violation[say(l)] { p := o.spec.port; l := [[n, h] | x := data.inventory.namespace[_].v1.Web[n]; h := o.spec.hosts[_]; x.spec.port == p; x.spec.hosts[_] == h] }",
    ),
    (
        true,
        "same(p) { some ns in data.inventory.namespace; webs := ns.v1.Web; some x in webs; x.spec.port == p }\nviolation[say(1)] { not same(o.spec.port + 1) }",
    ),
    (
        true,
        "violation[say([a, b])] { x := data.inventory.namespace[_].v1.Web[a]; x.spec.port == o.spec.port; y := data.inventory.cluster.v1.Zone[b]; y.spec.hosts == x.spec.hosts }",
    ),
    (
        true,
        "violation[say(n)] { x := data.inventory.namespace[_][_][input.parameters.kind][n]; x.spec.port == o.spec.port }",
    ),
    // The key, or the probe, is a conflict for some objects.
    (
        false,
        "violation[say(n)] { x := data.inventory.namespace[_].v1.Web[n]; count(x.spec.hosts) == 1; only_host(x) == o.spec.hosts[0] }",
    ),
    (
        false,
        "violation[say(n)] { x := data.inventory.cluster.v1.Zone[n]; x.spec.hosts[0] == only_host(o) }",
    ),
    // Not joins.
    (
        false,
        "violation[say(n)] { x := data.inventory.namespace[_].v1.Web[n]; x.spec.port != o.spec.port }",
    ),
    (
        false,
        "violation[say(n)] { x := data.inventory.namespace[_].v1.Web[n]; not x.spec.port == o.spec.port }",
    ),
    (
        false,
        "violation[say([n, same])] { x := data.inventory.namespace[_].v1.Web[n]; same := x.spec.port == o.spec.port }",
    ),
    (
        false,
        "violation[say(n)] { x := data.inventory.namespace[_].v1.Web[n]; x.spec.port - o.spec.port == 1 }",
    ),
    (
        false,
        "violation[say([n, count(all)])] { all := data.inventory.namespace[_].v1.Web; all[n].spec.port == o.spec.port }",
    ),
    (
        false,
        "violation[say(1)] { not data.inventory.namespace[o.metadata.namespace].v1.Other[o.metadata.name] }",
    ),
    (
        false,
        "violation[say(1)] { not data.inventory.cluster.v1.Zone }",
    ),
    (
        false,
        "violation[say(count(data.inventory.namespace[_].v1))] { true }",
    ),
    (
        false,
        "violation[say(data.inventory.cluster.v1.Zone.a.spec.hosts[o.spec.port])] { true }",
    ),
    (
        false,
        "f := data.inventory\nviolation[say(n)] { n := f with data.inventory.cluster.v1.Zone.a as 1 }",
    ),
];

fn random_object(rng: &mut Rng) -> Value {
    let kind = rng.choice(["Web", "Web", "Web", "Other", "Zone"]).unwrap();
    let namespace = if kind == "Zone" {
        ""
    } else {
        rng.choice(["n", "m"]).unwrap()
    };
    let hosts: Vec<_> = (0..rng.usize(..3))
        .map(|_| rng.choice(["x", "y", "z"]))
        .collect();
    json!({
        "apiVersion": "v1", "kind": kind,
        "metadata": {"name": rng.choice(["a", "b"]), "namespace": namespace},
        "spec": {"hosts": hosts, "port": rng.choice([json!(0), json!(1), json!(1.0), json!(2)])},
        "status": {"tick": rng.u8(..)},
    })
}

fn load(rules: &str, options: &Options) -> Constraint {
    constraint_of(format!("{PRELUDE}{rules}"), json!({"kind": "Web"}), options)
}

fn assess(constraint: &Constraint, object: &Value, inventory: &Inventory) -> Verdict {
    evaluate(constraint, object, None, inventory).unwrap()
}

#[test]
fn results_that_are_renewed_by_topic_equal_fresh_ones() {
    on_large_stack(|| {
        for (seed, (_, rules)) in POLICIES.iter().enumerate() {
            let rng = &mut Rng::with_seed(seed as u64);
            let (constraint, plain) = (load(rules, &Options::default()), load(rules, &plain()));
            let (mut running, mut stored) = (Inventory::default(), BTreeMap::new());
            let subjects: Vec<_> = (0..5).map(|_| random_object(rng)).collect();
            let mut kept: Vec<Option<Verdict>> = subjects.iter().map(|_| None).collect();
            let mut seen = Vec::new();
            for step in 0..40 {
                let object = random_object(rng);
                let name = ObjectRef::of(&object);
                let reads = constraint.inventory_reads(&name.gvk);
                let object = Some(object).filter(|_| rng.u8(..5) < if step < 20 { 4 } else { 1 });
                let touched =
                    running.put(&name, object.as_ref().map(|o| Projection::of(o, &reads)));
                stored.insert(name, object);
                if step < 4 {
                    continue;
                }

                let mut fresh = Inventory::default();
                stored
                    .values()
                    .flatten()
                    .for_each(|object| insert(&mut fresh, object));
                for (subject, kept) in subjects.iter().zip(&mut kept) {
                    kept.take_if(|kept| kept.topics.iter().any(|topic| touched.contains(topic)));
                    let kept = kept.get_or_insert_with(|| assess(&constraint, subject, &running));
                    let wanted = assess(&plain, subject, &fresh);
                    assert_eq!(
                        kept.messages, wanted.messages,
                        "step {step} of {rules}\n{subject}"
                    );
                    seen.push(wanted.messages);
                }
            }
            seen.dedup();
            assert!(
                seen.len() > 1,
                "nothing ever changed, so this shows nothing: {rules}"
            );
        }
    });
}

#[test]
fn a_join_takes_no_notice_of_objects_with_other_keys() {
    on_large_stack(|| {
        let object = |kind: &str, name: &str, host: &str, port: u16, tick: u8| {
            let metadata =
                json!({"name": name, "namespace": if kind == "Zone" { "" } else { "n" }});
            let spec = json!({"hosts": [host], "port": port});
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec, "status": tick})
        };
        for (_, rules) in POLICIES.iter().filter(|(is_join, _)| *is_join) {
            let (constraint, mut inventory) =
                (load(rules, &Options::default()), Inventory::default());
            let subject = object("Web", "a", "x", 1, 0);
            insert(&mut inventory, &subject);
            let read = assess(&constraint, &subject, &inventory).topics;
            let mut put = |object: Value| {
                let whole = Projection::of(&object, &Reads::whole());
                inventory.put(&ObjectRef::of(&object), Some(whole))
            };
            for kind in ["Web", "Zone"] {
                let touched = put(object(kind, "b", "y", 80, 0));
                assert!(!touched.iter().any(|topic| read.contains(topic)), "{rules}");
            }
            assert_eq!(put(object("Web", "a", "x", 1, 7)), [], "{rules}");
        }
    });
}
