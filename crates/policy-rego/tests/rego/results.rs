//! From `violation` to an outcome.

use policy_rego::{Document, ErrorKind, Evaluator, Inventory, Options, Program};
use serde_json::json;

use crate::{compile, evaluate, messages, no_parameters, on_large_stack, put, review, run};

#[test]
fn violations_are_a_set_of_message_and_details() {
    let rules = r#"violation[v] { v := input.review.object[_] }"#;
    let elements = json!([
        {"msg": "a"}, {"msg": "a", "details": {}}, {"msg": "a", "other": 1},
        {"msg": "a", "details": [1]}, {"details": "no message"},
    ]);
    let outcome = evaluate(rules, &elements);
    let details: Vec<_> = outcome
        .violations
        .iter()
        .map(|violation| &violation.details)
        .collect();
    assert_eq!(
        (messages(&outcome), details),
        (vec!["a", "a"], vec![&json!([1]), &json!({})])
    );
    assert_eq!(outcome.error, None);
}

#[test]
fn a_message_that_is_no_string_spoils_only_itself() {
    let outcome = evaluate(
        r#"violation[{"msg": m}] { m := input.review.object[_] }"#,
        &json!([7, "kept"]),
    );
    assert_eq!(messages(&outcome), ["kept"]);
    let error = outcome.error.unwrap();
    assert_eq!(
        (error.kind, error.to_string().as_str()),
        (
            ErrorKind::BadResult,
            "rego line 2: msg must be a string, not of the type number"
        )
    );
}

#[test]
fn a_conflict_names_its_line_and_passes() {
    let cases = [
        (
            "x = 1\nx = n",
            "rego line 3: complete rules must not produce multiple outputs",
        ),
        (
            "f(_) = 1\nf(a) = a\nx = f(n)",
            "rego line 3: functions must not produce multiple outputs for same inputs",
        ),
        (
            "\nx[k] = [1, n][_] { k := 1 }",
            "rego line 3: object keys must be unique",
        ),
    ];
    for (rules, expected) in cases {
        let rules =
            format!("{rules}\nn := input.review.object\nviolation[{{\"msg\": \"m\"}}] {{ x }}");
        let mut evaluator = compile(&rules, &Options::default()).unwrap().evaluator();
        let error = run(&mut evaluator, &json!(2)).error.unwrap();
        assert_eq!(
            (error.kind, error.to_string().as_str()),
            (ErrorKind::Conflict, expected)
        );
        assert_eq!(messages(&run(&mut evaluator, &json!(1))), ["m"]);
    }
}

#[test]
fn integers_are_exact() {
    let rules =
        r#"violation[{"msg": sprintf("%v %d %v", o), "details": o}] { o := input.review.object }"#;
    let outcome = evaluate(rules, &json!([1_000_680_000, u64::MAX, 2.0]));
    assert_eq!(messages(&outcome), ["1000680000 18446744073709551615 2"]);
    assert_eq!(
        outcome.violations[0].details,
        json!([1_000_680_000, u64::MAX, 2])
    );
}

#[test]
fn deep_documents_and_long_lines_work() {
    on_large_stack(|| {
        let deep = (0..255).fold(json!(1), |inner, _| json!({"a": inner}));
        let padding = " ".repeat(5000);
        let rules = format!(
            r#"violation[{{"msg": json.marshal(o), "details": object.union(o, o)}}] {{ {padding} o := input.review.object; o{} }}"#,
            ".a".repeat(100),
        );
        let outcome = evaluate(&rules, &deep);
        assert_eq!(messages(&outcome), [deep.to_string()]);
        assert_eq!(outcome.violations[0].details, deep);
    });
}

#[test]
fn a_clone_of_the_inventory_does_not_see_later_changes() {
    let rules = r#"violation[{"msg": name}] { data.inventory.cluster.v1.Node[name] }"#;
    let program = compile(rules, &Options::default()).unwrap();
    let mut inventory = Inventory::default();
    put(&mut inventory, "Node", "a", &json!({}));
    let earlier = inventory.clone();
    put(&mut inventory, "Node", "b", &json!({}));
    let (mut evaluator, review) = (program.evaluator(), review(&json!({})));
    let names = |inventory| {
        let evaluation = evaluator.evaluate(inventory, &review, &no_parameters());
        messages(&evaluation.outcome).concat()
    };
    assert_eq!([&earlier, &inventory].map(names), ["a", "ab"]);
}

const _: fn() = || {
    fn shared<T: Send + Sync>() {}
    fn movable<T: Send>() {}
    shared::<(Program, Document, Inventory)>();
    movable::<Evaluator>();
};

#[test]
fn a_function_is_remembered_only_if_its_arguments_decide_it() {
    let rules = r#"
        double(x) = x * 2
        pure(x) = double(x) + 1
        flag(x) = false { double(x) == 2 }
        offset = input.review.object.offset
        through_rule(x) = double(x) + offset
        through_call(x) = through_rule(x)
        violation[{"msg": sprintf("%v", [[pure(1), pure(input.review.object.offset), flag(1), through_call(1)]])}] { true }"#;
    let overridden = r#"
        base = 1
        plus(x) = x + base
        violation[{"msg": sprintf("%v", [[a, b]])}] { a := plus(1); b := plus(1) with base as input.review.object.offset }"#;
    let cases = [
        (rules, ["[3, 21, false, 12]", "[3, 41, false, 22]"]),
        (overridden, ["[2, 11]", "[2, 21]"]),
    ];
    for (rules, expected) in cases {
        let mut evaluator = compile(rules, &Options::default()).unwrap().evaluator();
        for (offset, expected) in [10, 20].into_iter().zip(expected).cycle().take(4) {
            let outcome = run(&mut evaluator, &json!({"offset": offset}));
            assert_eq!(messages(&outcome), [expected], "{outcome:?}");
        }
    }
}

#[test]
fn a_policy_whose_results_could_never_be_reported_is_not_clean() {
    for head in [r#"{"message": "m"}"#, r#"{"message": input.review}"#] {
        let error = compile(
            &format!("violation[{head}] {{ true }}"),
            &Options::default(),
        )
        .err()
        .unwrap();
        assert!(
            error
                .to_string()
                .starts_with("rego line 2: no violation has the key"),
            "{error}"
        );
    }
    let outcome = evaluate(r#"violation[m] { m := "text" }"#, &json!({}));
    assert_eq!(outcome.error.unwrap().kind, ErrorKind::BadResult);
}

#[test]
fn a_conflict_after_the_first_solution_counts_unless_all_definitions_agree() {
    let rules = r#"f(x) = 1 { x > 0 }
        f(x) = 2 { x > 1 }
        level = "a" { f(input.review.object.numbers[_]) }
        level = "b" { input.review.object.other }
        violation[{"msg": level}] { true }"#;
    let outcome = evaluate(rules, &json!({"numbers": [1, 2]}));
    assert_eq!(outcome.error.map(|it| it.kind), Some(ErrorKind::Conflict));
}
