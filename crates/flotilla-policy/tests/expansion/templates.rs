use flotilla_policy::{
    Gvk, Projection,
    gatekeeper::expansion::{ExpansionTemplate, NoProviders},
};
use serde_json::json;

use crate::*;

#[test]
fn children_are_named_after_their_parent_and_expanded_in_turn() {
    let jobs = with(
        template("jobs", "Cron", "Job"),
        "spec.enforcementAction",
        json!("warn"),
    );
    let (expander, _) = expander(&[jobs, template("pods", "Job", "Pod")], &[]);
    let pod = json!({"metadata": {"name": "x", "namespace": "y", "labels": {"a": "b"}}, "spec": {"n": 1}});
    let cron = with(
        parent("Cron", json!({"spec": {"template": pod}})),
        "status.seen",
        json!(1),
    );
    let needed = Projection::of(&cron, &expander.reads(&Gvk::of(&cron))).to_json();
    assert!(needed["status"].is_null());

    let children = expander.expand(&needed, None, &NoProviders).children;
    let made: Vec<_> = children
        .iter()
        .map(|child| (child.message("m"), child.action.as_deref()))
        .collect();
    assert_eq!(
        made,
        [
            ("[Implied by jobs] m".to_owned(), Some("warn")),
            ("[Implied by pods] m".to_owned(), None)
        ]
    );
    let owner = json!({"apiVersion": "v1", "kind": "Job", "name": "web-job", "uid": ""});
    assert_eq!(
        children[1].object,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-job-pod", "namespace": "shop", "labels": {"a": "b"}, "ownerReferences": [owner]}, "spec": {"n": 1}})
    );
    assert_eq!(
        Vec::from_iter(expander.generated_kinds(&Gvk::of(&cron))),
        ["Job", "Pod"].map(|kind| Gvk::new("v1", kind))
    );
}

#[test]
fn a_named_parent_joins_its_childs_owners_once() {
    let (expander, _) = expander(&[template("pods", "Parent", "Pod")], &[]);
    let owner = |name, uid| json!({"apiVersion": "v1", "kind": "Parent", "name": name, "uid": uid});
    let cases = [
        ("Web", json!(null), json!([owner("Web", "")])),
        (
            "Web",
            json!([owner("Db", "1")]),
            json!([owner("Db", "1"), owner("Web", "")]),
        ),
        (
            "Web",
            json!([owner("Web", "1")]),
            json!([owner("Web", "1")]),
        ),
        ("", json!(null), json!(null)),
    ];
    for (name, before, after) in cases {
        let source = json!({"metadata": {"ownerReferences": before}});
        let parent = with(parent("Parent", source), "metadata.name", json!(name));
        let children = expander.expand(&parent, None, &NoProviders).children;
        assert_eq!(children[0].object["metadata"]["ownerReferences"], after);
    }
}

#[test]
fn a_bad_source_fails_only_its_own_template() {
    let other = with(
        template("other", "Parent", "Claim"),
        "spec.templateSource",
        json!("metadata"),
    );
    let (expander, _) = expander(&[template("pods", "Parent", "Pod"), other], &[]);
    for (source, problem) in [
        (json!(null), " is missing"),
        (json!([]), " is not a map"),
        (json!({"metadata": 1}), ".metadata is not a map"),
    ] {
        let expansion = expander.expand(&parent("Parent", source), None, &NoProviders);
        assert_eq!(
            expansion.failures[0].message,
            format!("ExpansionTemplate/pods: spec.template{problem}")
        );
        assert_eq!(expansion.children.len(), 1);
    }
}

#[test]
fn only_the_templates_of_a_cycle_are_disabled() {
    let templates = [
        ("in", "X", "A"),
        ("ab", "A", "B"),
        ("ba", "B", "A"),
        ("out", "B", "Y"),
    ];
    let (_, disabled) = expander(
        &templates.map(|(name, from, to)| template(name, from, to)),
        &[],
    );
    assert_eq!(disabled, ["ExpansionTemplate/ab", "ExpansionTemplate/ba"]);
}

#[test]
fn templates_that_multiply_are_stopped() {
    let step = |index: usize| {
        template(
            &format!("t{index}"),
            &format!("K{}", index / 2),
            &format!("K{}", index / 2 + 1),
        )
    };
    let (expander, _) = expander(&Vec::from_iter((0..50).map(step)), &[]);
    let nested = (0..25).fold(json!({}), |inner, _| json!({"spec": {"template": inner}}));
    let expansion = expander.expand(&parent("K0", nested), None, &NoProviders);
    assert!(
        expansion.children.len() < 1100 && expansion.failures[0].message.contains("may imply 1000")
    );
}

#[test]
fn an_invalid_template_names_its_field() {
    let cases = [
        ("metadata.name", json!("n".repeat(64))),
        ("spec.applyTo", json!([{"kinds": ["Parent"]}])),
        ("spec.templateSource", json!("")),
        ("spec.generatedGVK", json!({"kind": "Pod"})),
        ("spec.generatedGVK", json!({"version": "v1"})),
        (
            "spec.generatedGVK",
            json!({"version": "v1", "kind": "Parent"}),
        ),
        ("spec.enforcementAction", json!(1)),
    ];
    for (field, value) in cases {
        let loaded = ExpansionTemplate::load(&with(template("t", "Parent", "Pod"), field, value));
        assert_eq!(
            loaded.err().map(|error| error.field).as_deref(),
            Some(field)
        );
    }
}
