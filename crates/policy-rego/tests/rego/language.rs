//! The language, compared with `opa` on inputs that lack fields at random.

use policy_rego::Syntax;
use serde_json::json;

use crate::{
    assert_agrees_with_opa,
    opa::{Case, Policy},
};

fn workload() -> Case {
    let container = |name, image| json!({"name": name, "image": image, "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}});
    let object = json!({
        "kind": "Workload",
        "metadata": {"name": "web", "labels": {"owner": "team-a", "tier": "web"}},
        "spec": {
            "replicas": 7,
            "paused": false,
            "containers": [container("web", "quay.example/web:1"), container("log", "hub.example/log:2")],
            "initContainers": [{"name": "setup", "image": "setup"}],
        },
    });
    Case {
        name: "workload".into(),
        review: json!({"object": object}),
        parameters: json!({"max": 3, "label": "tier", "absent": "zone", "repos": ["quay.example", "hub.example"]}),
        inventory: vec![
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}),
            json!({
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": {"name": "front", "namespace": "shop"},
                "spec": {"selector": {"owner": "team-a"}},
            }),
        ],
    }
}

fn agrees_despite_deletions(module: &str, libs: &[&str], syntax: Syntax) {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut cases = vec![workload()];
    for round in 0..150 {
        cases.push((0..=round % 3).fold(workload(), |case, _| case.with_random_deletion(&mut rng)));
    }
    let libs = libs.iter().map(|lib| lib.to_string()).collect();
    assert_agrees_with_opa(
        &Policy {
            module: module.into(),
            libs,
            syntax,
        },
        &cases,
        1000,
    );
}

#[test]
fn negation_and_undefined_values() {
    agrees_despite_deletions(include_str!("policies/negation.rego"), &[], Syntax::V0);
}

#[test]
fn rego_v0_with_a_library() {
    let libs = [include_str!("policies/images.rego")];
    agrees_despite_deletions(include_str!("policies/v0.rego"), &libs, Syntax::V0);
}

#[test]
fn rego_v1() {
    agrees_despite_deletions(include_str!("policies/v1.rego"), &[], Syntax::V1);
}

#[test]
fn conflicts_arise_on_the_same_inputs() {
    let rules = [
        "x = 1 { n > 0 }\nx = 2 { n > 1 }",
        "x = v { v := numbers.range(1, n)[_] }",
        "f(a) = 1 { a > 0 }\nf(a) = 2 { a > 1 }\nx = f(n)",
        "f(a) = 1 { a > 0 }\nf(a) = 2 { a > 1 }\ng(a) = 1 { f(a) }\ng(_) = 1\nx = g(n)",
        "f(1) = 1\nf(2) = 1\nf(2) = 2\nx = f(n)",
        "x = 1 { n > 5 } else = 2\nx = 1 { n > 1 }\ndefault x = 3",
        "x[k] = v { k := 1; v := numbers.range(1, n)[_] }",
        "x = {1: v | v := numbers.range(1, n)[_]}",
    ];
    let case = |n| Case {
        name: format!("n = {n}"),
        review: json!({"n": n}),
        ..workload()
    };
    for rules in rules {
        let module = format!(
            "package c\nn := input.review.n\n{rules}\nviolation[{{\"msg\": \"x\"}}] {{ x }}"
        );
        assert_agrees_with_opa(
            &Policy {
                module,
                libs: Vec::new(),
                syntax: Syntax::V0,
            },
            &[case(1), case(2)],
            2,
        );
    }
}
