//! One object's pass holds for others, unless they could fail.

use flotilla_policy::{FailureKind, gatekeeper::Firing};
use serde_json::json;

use crate::{
    constraint_of, on_large_stack,
    read_sets::{PRELUDE, assess, cel_test, load},
};

#[test]
fn a_pass_holds_for_objects_that_differ_only_in_what_is_printed() {
    on_large_stack(|| {
        let rego = format!("{PRELUDE}violation[say(c)] {{ c := all_containers[_]; c.ports }}");
        let exempt = "c.image in object.spec.containers.filter(c, variables.params.empty.exists(k, k == c.image)).map(c, c.image)";
        let test = format!("object.spec.containers.all(c, {exempt} || !has(c.ports))");
        for code in [json!(rego), cel_test(&test)] {
            let constraint = load(code);
            for (container, evaluations, violations) in [
                (json!({"name": "a", "image": "b"}), 1, 0),
                (json!({"name": "other", "image": "another"}), 0, 0),
                (json!({"name": "a", "image": "b", "ports": []}), 1, 1),
                (json!({"name": "other", "image": "b", "ports": []}), 1, 1),
                (json!({"name": "other", "image": "b", "ports": []}), 0, 1),
            ] {
                let spec = json!({"containers": [container]});
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
                let found = assess(&constraint, &pod);
                let found = (found.work.evaluations, found.messages.len());
                assert_eq!(found, (evaluations, violations), "{pod}");
            }
        }
    });
}

#[test]
fn a_result_holds_for_strings_that_give_the_same_answers() {
    on_large_stack(|| {
        let rego = r#"exempt[c.image] { c := all_containers[_]; startswith(c.image, trim_suffix("safe/*", "*")) }
            violation[say(c.name)] { c := all_containers[_]; not c.image in exempt }"#;
        let exempt = "object.spec.containers.filter(c, string(c.image).startsWith('safe/*'.replace('*', ''))).map(c, c.image)";
        let test = format!("object.spec.containers.all(c, c.image in {exempt})");
        for code in [
            json!(format!("{PRELUDE}{rego}")),
            json!({"validations": [{"expression": test}]}),
        ] {
            let constraint = load(code);
            for (image, evaluations, violations) in [
                ("safe/a", 1, 0),
                ("safe/other", 0, 0),
                ("a", 1, 1),
                ("other/safe/", 0, 1),
            ] {
                let spec = json!({"containers": [{"name": "a", "image": image}]});
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
                let found = assess(&constraint, &pod);
                let found = (found.work.evaluations, found.messages.len());
                assert_eq!(found, (evaluations, violations), "{image}");
            }
        }
    });
}

#[test]
fn a_pass_for_lack_of_a_name_holds_for_no_object_that_has_one() {
    on_large_stack(|| {
        let message = r#"sprintf("%v %v", [o.metadata.name, o.spec.image])"#;
        let constraint = load(format!(
            r#"{PRELUDE}violation[{{"msg": {message}}}] {{ true }}"#
        ));
        for (metadata, violations) in [
            (json!({"generateName": "web-"}), 0),
            (json!({"name": ""}), 1),
            (json!({"name": "web"}), 1),
            (json!({"name": "web-7f9c8"}), 1),
        ] {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"image": "a"}});
            assert_eq!(
                assess(&constraint, &pod).messages.len(),
                violations,
                "{pod}"
            );
        }
    });
}

#[test]
fn a_pass_hides_no_limit_of_a_large_object() {
    on_large_stack(|| {
        let test = "object.spec.list.map(it, object.spec.text + object.spec.text).size() > 0";
        let constraint = load(json!({"validations": [{"expression": test}]}));
        for (length, failure) in [(1, None), (200_000, Some(FailureKind::Limit))] {
            let spec = json!({"list": vec![0; 400], "text": "a".repeat(length)});
            let found = assess(
                &constraint,
                &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}),
            );
            assert_eq!(found.failure.map(|it| it.kind), failure);
        }
    });
}

#[test]
fn a_search_that_finds_nothing_can_still_fire_by_an_error() {
    on_large_stack(|| {
        for test in [
            "!(object.spec.class in variables.params.empty)",
            "variables.params.mode != 'strict'",
            "!(variables.params.mode in ['strict'])",
        ] {
            let constraint = load(cel_test(test));
            let pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {}});
            assert!(assess(&constraint, &pod).messages[0].is_error, "{test}");
            assert_eq!(constraint.firing(), &Firing::Possible, "{test}");
        }
    });
}

#[test]
fn a_pass_hides_no_conflict_that_another_order_of_a_set_meets() {
    on_large_stack(|| {
        let constraint = load(format!(
            r#"{PRELUDE}images[i] {{ i := o.spec.images[_] }}
            tier(i) = "ok" {{ contains(i, "/team/") }}
            tier(i) = "old" {{ endswith(i, ":v1") }}
            fine {{ images[i]; tier(i) == "ok" }}
            violation[say(1)] {{ not fine }}"#
        ));
        for (images, failure) in [
            (["a/team/x:v2", "b/team/x:v1"], None),
            (["b/team/x:v2", "a/team/x:v1"], Some(FailureKind::Error)),
        ] {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"images": images}});
            assert_eq!(assess(&constraint, &pod).failure.map(|it| it.kind), failure);
        }
    });
}

#[test]
fn too_many_calls_on_known_strings_leave_later_ones_to_be_followed() {
    let rego = format!(
        r#"{PRELUDE}violation[say(1)] {{ l := input.parameters.l; l[_] != l[_]; input.parameters.mode != "quiet" }}"#
    );
    let texts = Vec::from_iter((0..40).map(|number| number.to_string()));
    let parameters = json!({"l": texts, "mode": "quiet"});
    let constraint = constraint_of(rego, parameters, &Default::default());
    assert_ne!(constraint.firing(), &Firing::Possible);
}
