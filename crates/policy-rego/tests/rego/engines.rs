//! The choice between the two evaluators, and that they agree.

use std::sync::Arc;

use policy_reads::{Detail, Projection, Selection};
use policy_rego::{
    Answer, Document, ErrorKind, Inventory, Options, Program, Providers, Source, Syntax,
};
use serde_json::json;

use crate::{compile, evaluate, evaluate_on_both, messages, no_parameters, put, review, run};

#[test]
fn the_engine_is_chosen_by_the_code_that_violation_needs() {
    let cases = [
        ("", None),
        ("unused { x with input as 1 }", None),
        (
            "\nviolation[{\"msg\": \"w\"}] { [1 | true\nx with input as 1] }",
            Some("rego line 6 uses `with`"),
        ),
    ];
    for (more, reason) in cases {
        let rules = format!("x = input\nviolation[{{\"msg\": \"m\"}}] {{ x }}\n{more}");
        let program = compile(&rules, &Options::default()).unwrap();
        for program in [&program, &program.specialise(&json!({"a": 1})).1] {
            assert_eq!(program.interpreter_reason().as_deref(), reason);
            assert!(program.plain().interpreter_reason().is_some());
        }
    }
}

#[test]
fn both_report_each_kind_of_conflict_alike() {
    let (rule, function, key) = ("complete rules", "functions", "object keys");
    let cases = [
        ("x = 1\n\nx = 2", 4, rule),
        ("\nx = v {\nv := two[_] }", 3, rule),
        ("default x = 0\nx = v {\nv := two[_] }", 3, rule),
        ("x = 1 { false }\nelse = v {\nv := two[_] }", 2, rule),
        ("x = 1\nx = 3 { false }\nelse = 2", 3, rule),
        (
            "x = 1 { false }\nx = 3 { false }\nelse = v { v := two[_] }",
            3,
            rule,
        ),
        ("x = f(1)\nf(_) = v {\nv := two[_] }", 3, function),
        ("x = f(1)\nf(_) = 1 { false }\nelse = two[_]", 3, function),
        ("x { not f(1) }\nf(_) = 1\nf(_) = 2", 4, function),
        ("x = [1 | f(two[_])]\nf(_) = 1\nf(a) = a", 4, function),
        ("x = y {\ny := {1: v |\nv := two[_]} }", 3, key),
        ("\nx[1] = 1\nx[k] = 2 { k := two[_] }", 3, key),
    ];
    for (rules, line, subject) in cases {
        let rules =
            format!("{rules}\ntwo := input.review.object\nviolation[{{\"msg\": \"m\"}}] {{ x }}");
        println!("{rules}");
        let error = evaluate(&rules, &json!([1, 2])).error.expect(&rules);
        assert_eq!(
            (error.kind, error.location.map(|at| at.line)),
            (ErrorKind::Conflict, Some(line)),
            "{rules}"
        );
        assert!(error.message.starts_with(subject), "{error}\n{rules}");
    }
}

#[test]
fn both_read_the_input_alike_by_every_route() {
    let cases = [
        (r#"object.get(input, "parameters", 1)"#, "{}"),
        (r#"object.get(input, "parameters", o.absent)"#, ""),
        (r#"object.get(input, "other", 1)"#, "1"),
        (r#"object.get(o, "no", 1)"#, "false"),
        (r#"object.get(o, "a", o.absent)"#, ""),
        (r#"object.get(o.a, "b", 1)"#, ""),
        (r#"object.get({"k": [o.a]}, "k", 1)[0]"#, "x"),
        ("[k | input[k]]", r#"["parameters", "review"]"#),
        ("o.a != o.absent", ""),
        (
            "[o.n == 1.0, o.n != o.a, o.no == o.n]",
            "[true, true, false]",
        ),
        ("{o.a: 1, o.same: 2}", r#"{"x": 2}"#),
    ];
    for (expression, expected) in cases {
        let rules = format!(
            r#"violation[{{"msg": sprintf("%v", [v])}}] {{ o := input.review.object; v := {expression} }}"#
        );
        let outcome = evaluate(&rules, &json!({"a": "x", "same": "x", "n": 1, "no": false}));
        assert_eq!(messages(&outcome).concat(), expected, "{expression}");
        assert_eq!(outcome.error, None, "{expression}");
    }
}

#[test]
fn a_conflict_in_the_keys_of_a_join_counts_only_if_the_policy_reaches_it() {
    let rules = r#"wanted(o) = host { host := o.hosts[_] }
        violation[{"msg": name}] {
            other := data.inventory.cluster.v1.Route[name]
            other.active
            other.host == wanted(input.review.object)
        }
        violation[{"msg": "reached"}] { true }"#;
    let program = compile(rules, &Options::default()).unwrap();
    // Only with an index does the result rest on no route of another host.
    let (mut inventory, object) = (Inventory::default(), review(&json!({"hosts": ["a"]})));
    let evaluation = (program.evaluator()).evaluate(&inventory, &object, &no_parameters());
    for (host, is_read) in [("b", false), ("a", true)] {
        let touched = put(&mut inventory, "Route", host, &json!({"host": host}));
        let is_outdated = touched.iter().any(|it| evaluation.topics.contains(it));
        assert_eq!(is_outdated, is_read, "{host}");
    }
    let cases = [
        (true, json!(["a"]), Ok(vec!["r", "reached"])),
        (false, json!(["a", "b"]), Ok(vec!["reached"])),
        (true, json!(["b", "c"]), Err(ErrorKind::Conflict)),
    ];
    for (active, hosts, expected) in cases {
        let mut inventory = Inventory::default();
        let route = json!({"host": "a", "active": active});
        put(&mut inventory, "Route", "r", &route);
        let outcome = evaluate_on_both(&program, &inventory, &review(&json!({"hosts": hosts})));
        let error = outcome.error.as_ref().map(|error| error.kind);
        assert_eq!(error.map_or(Ok(messages(&outcome)), Err), expected);
    }
}

#[test]
fn a_panic_is_an_error_of_that_evaluation_alone() {
    struct Broken;
    impl Providers for Broken {
        fn ask(&self, _: &str, _: &[String]) -> Answer {
            panic!("out of order")
        }
    }
    let module = r#"package test
        violation[{"msg": "first"}] { true }
        violation[{"msg": "asked"}] { input.review.object; external_data({"provider": "p"}) }"#;
    let (libs, syntax) = (&[], Syntax::V0);
    let source = Source {
        module,
        libs,
        syntax,
    };
    let program = Program::compile(&source, &Options::default(), Some(Arc::new(Broken)));
    for program in crate::on_both(&program.unwrap()) {
        let mut evaluator = program.evaluator();
        let outcome = run(&mut evaluator, &json!(true));
        let error = outcome.error.unwrap();
        assert_eq!(
            (error.kind, error.message.as_str()),
            (ErrorKind::Runtime, "the evaluator panicked: out of order")
        );
        let outcome = run(&mut evaluator, &json!(false));
        assert_eq!((messages(&outcome), &outcome.error), (vec!["first"], &None));
    }
}

#[test]
fn a_review_can_be_put_together_from_shared_parts() {
    let text = br#"{"z": [1, -2, 2.5, 3.0, 18446744073709551615, null, true], "twice": 1,
        "metadata": {"name": "web", "uid": "u"}, "twice": 2, "secret": "s", "unread": 1}"#;
    let pod = Projection::decode(text, &[], &Selection::whole(), |_, _| ()).unwrap();
    let mut selection = Selection::default();
    for key in ["z", "twice", "metadata"] {
        selection.add(&[Some(key)], Detail::Whole);
    }
    selection.add(&[Some("secret")], Detail::Outline);
    let object = Document::from_projection(&pod.expand(), &selection);

    let text = |text: &str| Document::from_json(&text.into());
    let original = Document::object([("uid", text("a")), ("object", object), ("uid", text("b"))]);
    let mut changed = original.clone();
    changed.set(&["object", "metadata", "name"], text("other"));
    changed.set(&["uid", "new", "deep"], text("c"));

    let rules = r#"violation[{"msg": "m", "details": input.review}] { true }"#;
    let program = compile(rules, &Options::default()).unwrap();
    let seen = |review| {
        let mut outcome = evaluate_on_both(&program, &Inventory::default(), review);
        outcome.violations.remove(0).details
    };
    let mut expected = json!({"uid": "b", "object": {
        "z": [1, -2, 2.5, 3, u64::MAX, null, true], "twice": 2, "secret": "",
        "metadata": {"name": "web", "uid": "u"},
    }});
    assert_eq!(seen(&original), expected);
    expected["object"]["metadata"]["name"] = "other".into();
    expected["uid"] = json!({"new": {"deep": "c"}});
    assert_eq!(seen(&changed), expected);
}
