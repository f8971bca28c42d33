//! The rules around the expressions: bindings, variables, conditions, messages, failure policy.

use policy_cel::{Params, Program, Review};
use serde_json::{Value, json};

use crate::{compile, evaluate, review, run, validating, value_of};

fn named(expressions: &[(&str, &str)]) -> Value {
    let entry = |(name, expression): &(&str, &str)| json!({"name": name, "expression": expression});
    expressions.iter().map(entry).collect()
}

fn missing(key: &str) -> String {
    format!("expression 'object.{key} == 1' resulted in error: no such key: {key}")
}

#[test]
fn an_invalid_template_is_refused_with_its_field() {
    #[rustfmt::skip]
    let cases = [
        (json!("true"), "source: must be an object"),
        (json!({"validations": {}}), "validations: must be a list"),
        (json!({"validations": ["true"]}), "validations[0]: must be an object"),
        (json!({"validations": [{"expression": true}]}), "validations[0].expression: must be a string"),
        (json!({"failurePolicy": "fail"}), r#"failurePolicy: must be Fail or Ignore, not "fail""#),
        (json!({"generateVAP": "yes"}), "generateVAP: must be a boolean"),
        (json!({"variables": named(&[("a", "1"), ("params", "1")])}), r#"variables[1].name: "params" is a reserved name"#),
        (json!({"variables": named(&[("anyObject", "1")])}), r#"variables[0].name: "anyObject" is a reserved name"#),
        (json!({"variables": named(&[("gatekeeper_internal_a", "1")])}), r#"variables[0].name: "gatekeeper_internal_a" is a reserved name"#),
        (json!({"matchCondition": named(&[("gatekeeper_internal_", "true")])}), r#"matchCondition[0].name: "gatekeeper_internal_" is a reserved name"#),
    ];
    for (source, expected) in cases {
        let error = Program::compile(&source, crate::TIME_LIMIT).err();
        assert_eq!(error.map(|e| e.to_string()).as_deref(), Some(expected));
    }
}

#[test]
fn expressions_that_do_not_compile_are_listed_with_field_and_line() {
    let program = compile(&json!({
        "variables": named(&[("early", "variables.late"), ("late", "'é' +\n\n nobody")]),
        "matchCondition": named(&[("a", "true ||\n object.kind.shout()")]),
        "validations": [
            {"expression": "true"},
            {"expression": "size(object)"},
            {"expression": "true &&\n'a'.matches('[\\n')"},
        ],
    }));
    let errors = program.compile_errors().iter().map(ToString::to_string);
    assert_eq!(
        errors.collect::<Vec<_>>(),
        [
            "variables[0].expression, line 1: undefined field 'late'",
            "variables[1].expression, line 3: undeclared reference to 'nobody' (in container '')",
            "matchCondition[0].expression, line 2: undeclared reference to 'shout' (in container '')",
            "validations[1].expression, line 1: must evaluate to bool but got int",
            r"validations[2].expression, line 2: error parsing regexp: missing closing ]: `[\n`",
        ]
    );
    let syntax = compile(&validating("true &&\n\n)")).compile_errors()[0].to_string();
    assert!(
        syntax.starts_with("validations[0].expression, line 3: Syntax error"),
        "{syntax}"
    );
}

#[test]
fn harmless_oddities_are_warnings() {
    let program = compile(&json!({
        "matchConditions": named(&[("never", "false")]),
        "validations": [{"expression": "false", "message": "m", "messageExpression": "1", "reason": "x"}],
    }));
    assert_eq!(
        program.warnings(),
        [
            "matchConditions: ignored, as in Gatekeeper; the field is spelled matchCondition",
            "validations[0].reason: unknown field, ignored",
            "validations[0].messageExpression, line 1: must evaluate to string but got int; \
             the plain message is used instead",
        ]
    );
    assert_eq!(program.compile_errors(), []);
    assert_eq!(evaluate(&program, &review()).messages, ["m"]);
    assert_eq!(
        compile(&json!({})).warnings(),
        ["validations: there are none, so every object passes"]
    );
}

#[test]
fn the_first_usable_message_is_taken() {
    let longest = "x".repeat(5120);
    let fallback = "failed expression: 1 > 2";
    let cases = [
        ("' made\\n'", "plain", "made"),
        ("object.kind", "plain", "Kiln"),
        (&format!("'{longest} '"), "plain", &longest),
        (&format!("'{longest}x'"), "plain", "plain"),
        ("'two\\nlines'", "plain", "plain"),
        ("' '", " plain\n", "plain"),
        ("object.absent + ''", "plain", "plain"),
        ("object.spec.count", "plain", "plain"),
        ("nobody", "two\nlines", "two\nlines"),
        ("''", " ", fallback),
        ("", "", fallback),
    ];
    for (made, plain, expected) in cases {
        let validation =
            json!({"expression": " 1 > 2\n", "messageExpression": made, "message": plain});
        assert_eq!(
            run(&json!({"validations": [validation]})).messages,
            [expected]
        );
    }
}

#[test]
fn the_failure_policy_decides_whether_errors_are_violations() {
    let expressions = [
        "false",
        "object.a == 1",
        "true",
        "1 + nobody",
        "object.kind",
        "false",
    ];
    let validations = expressions.map(|text| json!({"expression": text, "message": "no"}));
    let under = |policy: Value| run(&json!({"validations": validations, "failurePolicy": policy}));
    assert_eq!(
        under(json!("Fail")).messages,
        [
            "no",
            &missing("a"),
            "compilation error: compilation failed: ERROR: <input>:1:5: \
             undeclared reference to 'nobody' (in container '')\n | 1 + nobody\n | ....^",
            "expression 'object.kind' resulted in error: must evaluate to bool but got string",
            "no",
        ]
    );
    assert_eq!(under(json!("Fail")).error, None);
    assert_eq!(under(Value::Null), under(json!("Fail")));
    assert_eq!(under(json!("Ignore")).messages, ["no", "no"]);
}

#[test]
fn conditions_select_the_objects() {
    let (a, b) = ("object.a == 1", "object.b == 1");
    let both = format!("[{}, {}]", missing("a"), missing("b"));
    let cases: [(&[&str], &str, &[&str]); 7] = [
        (&["true", "variables.lit"], "Fail", &["checked"]),
        (&["true", "false"], "Fail", &[]),
        (&[a, "false"], "Fail", &[]),
        (&["true", a], "Fail", &[&missing("a")]),
        (&[a, a], "Fail", &[&missing("a")]),
        (&[a, b], "Fail", &[&both]),
        (&[a], "Ignore", &[]),
    ];
    for (conditions, policy, expected) in cases {
        let conditions: Vec<_> = conditions.iter().map(|text| ("c", *text)).collect();
        let outcome = run(&json!({
            "variables": named(&[("lit", "object.spec.lit")]),
            "matchCondition": named(&conditions),
            "validations": [{"expression": "false", "message": "checked"}],
            "failurePolicy": policy,
        }));
        assert_eq!(outcome.messages, expected, "{conditions:?} under {policy}");
    }
}

#[test]
fn a_variable_that_fails_is_harmless_until_read() {
    let variables = named(&[
        ("fails", "object.absent"),
        ("relays", "variables.fails"),
        ("invalid", "nobody"),
        (
            "endless",
            "lists.range(9000).all(a, lists.range(9000).all(b, true))",
        ),
        ("name", "params.metadata.name"),
        ("sizes", "object.spec.sizes.map(n, n + 1)"),
    ]);
    let check = |expression: &str| {
        run(&json!({"variables": variables, "validations": [{"expression": expression}]})).messages
    };
    assert_eq!(check("variables.name == 'kilns'"), [""; 0]);
    assert_eq!(check("variables.relays == 1 || true"), [""; 0]);
    // A variable first read inside a loop does not see or disturb the loop's own.
    assert_eq!(
        check("[7].all(n, variables.sizes == [4, 2, 3] && n == 7)"),
        [""; 0]
    );
    assert_eq!(
        check("has(variables.relays)"),
        ["expression 'has(variables.relays)' resulted in error: \
          composited variable \"relays\" fails to evaluate: \
          composited variable \"fails\" fails to evaluate: no such key: absent"]
    );
    let invalid = &check("variables.invalid == 1")[0];
    assert!(
        invalid.contains("composited variable \"invalid\" fails to compile"),
        "{invalid}"
    );
}

#[test]
fn a_variable_is_computed_once() {
    // Two computations would exceed the cost budget.
    let outcome = run(&json!({
        "variables": named(&[("costly", "lists.range(200000).all(n, true)")]),
        "validations": [{"expression": "variables.costly"}, {"expression": "variables.costly"}],
    }));
    assert_eq!(outcome, Default::default());
}

#[test]
fn parameters_come_from_the_constraint() {
    let program = compile(&json!({"validations": [
        {"expression": "false", "messageExpression": "'%s'.format([variables.params])"},
    ]}));
    let cases = [
        (json!({}), "null"),
        (json!({"spec": {}}), "null"),
        (
            json!({"spec": {"parameters": {"most": 2}}}),
            r#"{"most":2}"#,
        ),
    ];
    for (constraint, expected) in cases {
        let outcome = program.evaluate(&Review::new(&review()), &Params::new(&constraint));
        assert_eq!(outcome.messages, [expected]);
    }
}

#[test]
fn the_bindings_follow_the_request() {
    let request = |operation: &str| {
        json!({
            "uid": "u-1", "operation": operation, "dryRun": true, "subResource": "scale",
            "userInfo": {"username": "ci", "groups": []},
            "object": {"v": "new"}, "oldObject": {"v": "old"}, "namespaceObject": {"v": "space"},
        })
    };
    let objects =
        "[object, oldObject, variables.anyObject, namespaceObject].map(o, o.?v.orValue(0))";
    let cases = [
        ("UPDATE", objects, r#"["new", "old", "new", "space"]"#),
        ("DELETE", objects, r#"[0, "old", "old", "space"]"#),
        ("CREATE", "request.operation", r#""CREATE""#),
        ("PATCH", "request.operation", r#""""#),
        ("UPDATE", "dyn(request)['operation']", r#""UPDATE""#),
        ("CREATE", "request.userInfo", r#"{"username":"ci"}"#),
        ("CREATE", "request.dryRun && !has(request.name)", "true"),
        ("CREATE", "request.requestSubResource", r#""scale""#),
    ];
    for (operation, expression, expected) in cases {
        assert_eq!(value_of(expression, &request(operation)), expected);
    }
    assert_eq!(value_of(objects, &json!("no request")), "[0, 0, 0, 0]");
}

#[test]
fn a_path_does_not_look_into_a_variable_that_is_an_optional() {
    let outcome = run(&json!({
        "variables": [{"name": "spec", "expression": "object.?spec"}],
        "validations": [
            {"expression": "variables.spec.?count.hasValue()", "message": "directly"},
            {"expression": "has(variables.spec.count)", "message": "with has"},
            {"expression": "dyn(variables.spec).?count.hasValue()", "message": "with dyn"},
            {"expression": "variables.spec.value().count == 3", "message": "with value"},
        ],
    }));
    assert_eq!(outcome.messages, ["directly", "with has"]);
}

#[test]
fn any_use_of_the_namespace_counts_as_a_read() {
    let cases = [
        ("namespaceObject == null", true),
        ("type(namespaceObject) == map", true),
        ("[namespaceObject].exists(n, n != null)", true),
        ("has(namespaceObject.metadata.labels)", true),
        ("object == null", false),
    ];
    for (expression, expected) in cases {
        let reads = compile(&validating(expression)).reads(&Params::new(&json!({})), &[]);
        let namespace = reads.review.field("namespaceObject");
        assert_eq!(namespace.is_some(), expected, "{expression}");
    }
}

#[test]
fn threads_share_a_program() {
    let program = compile(&validating("object.name.matches(variables.params.pattern)"));
    let params = Params::new(&json!({"spec": {"parameters": {"pattern": r"^\d*[05]$"}}}));
    let failures = || {
        let reviews = (0..100).map(|n| json!({"object": {"name": n.to_string()}}));
        let outcomes = reviews.map(|review| program.evaluate(&Review::new(&review), &params));
        outcomes.flat_map(|outcome| outcome.messages).count()
    };
    std::thread::scope(|scope| {
        for thread in [scope.spawn(failures), scope.spawn(failures)] {
            assert_eq!(thread.join().unwrap(), 80);
        }
    });
}
