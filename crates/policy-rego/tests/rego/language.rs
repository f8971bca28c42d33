//! The language, compared with `opa` on inputs that lack fields at random.

use policy_reads::Projection;
use policy_rego::{Document, Inventory, Options, Syntax};
use serde_json::json;

use crate::{
    assert_agrees_with_opa,
    opa::{Case, Policy, disagreement, finding},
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
    let module = include_str!("policies/v0.rego");
    agrees_despite_deletions(module, &libs, Syntax::V0);
    let overriding = [module, include_str!("policies/v0_with.rego")].concat();
    agrees_despite_deletions(&overriding, &libs, Syntax::V0);
}

#[test]
fn rego_v1() {
    agrees_despite_deletions(include_str!("policies/v1.rego"), &[], Syntax::V1);
}

#[test]
fn a_package_without_rules_is_an_empty_object() {
    let mut policy = v1(r#"violation contains {"msg": "m", "details": [data.lib, data.lib.a.b]}"#);
    policy.libs = vec!["package lib.a.b".into(), "package lib.c\nr := 1".into()];
    assert_agrees_with_opa(&policy, &[workload()], 1);
}

/// `opa` gives these for an inventory in its store, where Gatekeeper keeps it.
#[test]
fn a_number_finds_a_field_of_the_inventory() {
    let policy = v1(r#"
        violation contains {"msg": data.inventory.namespace[7].v1.Map.m.list[0][80].to}
        violation contains {"msg": data.inventory.namespace["7"].v1.Map.m.list[0][input.parameters.max].to}
        violation contains {"msg": "through a variable"} if {
            ports := data.inventory.namespace["7"].v1.Map.m.list[0]
            ports[80]
        }"#);
    let case = Case {
        inventory: vec![json!({
            "apiVersion": "v1",
            "kind": "Map",
            "metadata": {"name": "m", "namespace": "7"},
            "list": [{"80": {"to": "web"}, "3": {"to": "log"}}],
        })],
        ..workload()
    };
    let expected = ["web", "log"].map(|message| finding(message, &json!({})));
    let program = policy.compile(&Options::default()).unwrap();
    assert_eq!(
        disagreement(&program, &case, &expected.into(), |details| details),
        None
    );
}

#[test]
fn template_strings() {
    agrees_despite_deletions(include_str!("policies/templates.rego"), &[], Syntax::V1);
}

#[test]
fn negation_under_the_future_keyword() {
    agrees_despite_deletions(include_str!("policies/future_not.rego"), &[], Syntax::V0);
}

#[test]
fn with_reaches_into_template_strings_and_negated_bodies() {
    let policy = v1(r#"import future.keywords.not
        kind := input.review.object.kind
        violation contains {"msg": $"{kind} {kind with input.review.object.kind as 1} {kind with input as input.none}"}
        violation contains {"msg": m} if m := $"{kind} {input.a}" with input as {"a": 2}
        violation contains {"msg": "body"} if not { kind == "Workload" } with input.review as {}
        violation contains {"msg": "inside"} if not { kind with input as input.none }
        violation contains {"msg": "outside"} if not kind with input as input.none"#);
    assert_agrees_with_opa(&policy, &[workload()], 4);
}

#[test]
fn a_name_in_a_template_string_decides_only_if_the_string_does() {
    let name = "input.review.object.metadata.name";
    let cases = [
        (format!(r#"m := $"{{{name}}} is bad""#), false),
        (
            format!(r#"n := {name}; m := $"{{$"<{{n}}>"}} is bad""#),
            false,
        ),
        (format!(r#"m := $"{{upper({name})}}""#), true),
        (format!(r#"m := $"{{[{name}]}}""#), true),
        (format!(r#"m := $"{{{name}}}"; m != "web""#), true),
        (r#"m := $"{input.review.object.metadata}""#.into(), true),
    ];
    for (body, expected) in cases {
        let policy = v1(&format!(
            r#"violation contains {{"msg": m}} if {{ {body} }}"#
        ));
        let (reads, _) = policy
            .compile(&Options::default())
            .unwrap()
            .specialise(&json!({}));
        assert_eq!(reads.name_decides, expected, "{body}");
    }
}

fn v1(rules: &str) -> Policy {
    Policy {
        module: format!("package test\n{rules}"),
        libs: Vec::new(),
        syntax: Syntax::V1,
    }
}

/// The lines of both evaluators, which must be equal. The direct one sees only the read-set.
fn printed(rules: &str, prints: bool) -> Vec<String> {
    let options = Options {
        prints,
        ..Options::default()
    };
    let program = v1(rules).compile(&options).unwrap();
    let (reads, specialised) = program.specialise(&json!({}));
    let whole = workload().review;
    let projected = Projection::of(&whole, &reads.review).to_json();
    let (inventory, parameters) = (Inventory::default(), Document::from_json(&json!({})));
    let [direct, plain] =
        [(specialised, projected), (program.plain(), whole)].map(|(program, review)| {
            let (mut evaluator, review) = (program.evaluator(), Document::from_json(&review));
            // The second evaluation could use what the first remembered.
            let [first, second] =
                [(); 2].map(|()| evaluator.evaluate(&inventory, &review, &parameters));
            assert_eq!((first.outcome.error, &first.prints), (None, &second.prints));
            second.prints
        });
    assert_eq!(direct, plain);
    direct
}

#[test]
fn print_gives_a_line_for_each_call() {
    let rules = r#"
        o := input.review.object
        double(n) := n * 2
        costly(n) := double(n) if print("costly", n)
        violation contains {"msg": "m"} if {
            print()
            print(o.metadata.labels, o.missing, [o.missing], ["a"], 1.5, null, set(), $"<{o.kind}>")
            some c in o.spec.containers
            print(c.image)
            costly(1)
            input.review.object.kind == "Other"
            print("not reached")
        }"#;
    let expected = [
        "",
        r#"{"owner": "team-a", "tier": "web"} <undefined> <undefined> ["a"] 1.5 null set() <Workload>"#,
        "quay.example/web:1",
        "costly 1",
        "hub.example/log:2",
        "costly 1",
    ];
    assert_eq!(printed(rules, true), expected);
    assert_eq!(printed(rules, false), [""; 0]);
}

#[test]
fn printed_lines_are_bounded() {
    let rules = r#"violation contains {"msg": "m"} if {
        print(concat("", ["€" | some _ in numbers.range(1, 6000)]))
        some n in numbers.range(2, 1200)
        print(n)
    }"#;
    let lines = printed(rules, true);
    assert_eq!(lines[0], "€".repeat(5461) + "...");
    assert_eq!(
        lines[999..],
        ["1000", "(the lines after the first 1000 are left out)"]
    );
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
