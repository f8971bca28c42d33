//! Builtins, compared with `opa`.

use policy_rego::{Syntax, is_builtin};
use serde_json::json;

use crate::{
    assert_agrees_with_opa, evaluate,
    opa::{Case, Policy},
};

/// Each expression becomes a violation that holds `[value]`, or `[]` if it is undefined.
fn agree(expressions: &[String]) {
    let mut module =
        String::from("package builtins\nu(x) = [x, input.review][input.review.zero]\n");
    for expression in expressions {
        let name = json!(expression);
        module += &format!(
            "violation[{{\"msg\": {name}, \"details\": [v | v := {expression}]}}] {{ true }}\n"
        );
    }
    let case = Case {
        name: "expressions".into(),
        review: json!({"zero": 0}),
        parameters: json!({}),
        inventory: Vec::new(),
    };
    let distinct = std::collections::BTreeSet::from_iter(expressions).len();
    assert_agrees_with_opa(
        &Policy {
            module,
            libs: Vec::new(),
            syntax: Syntax::V0,
        },
        &[case],
        distinct,
    );
}

#[test]
fn listed_expressions() {
    let lines = include_str!("expressions.txt").lines();
    agree(
        &lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(String::from)
            .collect::<Vec<_>>(),
    );
}

fn random_text(rng: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most))
        .filter_map(|_| rng.choice(pieces).copied())
        .collect()
}

#[test]
fn random_formats() {
    let mut rng = fastrand::Rng::with_seed(3);
    let values = [
        "0",
        "-12",
        "65",
        "2.5",
        "-0.00001234",
        "1234567.25",
        "\"héllo\"",
        "\"\"",
        "[1, \"a\"]",
        "null",
    ];
    let expression = |_| {
        let flags = random_text(&mut rng, &["", "", "+", "-", " ", "0"], 2);
        let size = random_text(&mut rng, &["", "", "7", ".2", "9.0", "[2]", "*"], 1);
        let verb = random_text(
            &mut rng,
            &["v", "s", "d", "f", "e", "g", "q", "o", "t", "%"],
            1,
        );
        let values: Vec<_> = (0..rng.usize(0..3))
            .filter_map(|_| rng.choice(values))
            .collect();
        format!(
            "sprintf(\"<%{flags}{size}{verb}>\", [{}])",
            values.join(", ")
        )
    };
    agree(&(0..400).map(expression).collect::<Vec<_>>());
}

#[test]
fn random_patterns() {
    let mut rng = fastrand::Rng::with_seed(5);
    let pieces: Vec<_> =
        r"a b é 1 . - ] [ [^ [a-c] ( ) (?: (?i) | * + ? { } {2} {1,} ^ $ \d \W \b \. \Q \E &"
            .split(' ')
            .collect();
    let expression = |_| {
        format!(
            "regex.find_n(`{}`, \"aab-é1.B]{{2}}&\", -1)",
            random_text(&mut rng, &pieces, 5)
        )
    };
    agree(&(0..400).map(expression).collect::<Vec<_>>());
}

#[test]
fn random_uris() {
    let mut rng = fastrand::Rng::with_seed(9);
    let starts = [
        "",
        "",
        "//",
        "HTTP://",
        "a+b://",
        "x://[::1",
        "x://[fe80::1%25",
        "x:",
    ];
    let pieces: Vec<_> = r"a,B,é,80,.,:,:,/,/,?,#,@,[,],], ,*,%,%20,%2f,%41,%25,%C3%A9,%+1,\t,^"
        .split(',')
        .collect();
    let expression = |index: usize| {
        let (start, rest) = (
            starts[index % starts.len()],
            random_text(&mut rng, &pieces, 5),
        );
        format!(r#"[uri.is_valid("{start}{rest}"), [u | u := uri.parse("{start}{rest}")]]"#)
    };
    agree(&(0..800).map(expression).collect::<Vec<_>>());
}

#[test]
fn random_patches() {
    let mut rng = fastrand::Rng::with_seed(17);
    let document = r#"{"a": [1, {"b": 2}], "s": {"m", [1]}, 1: "n"}"#;
    let operations = ["add", "add", "remove", "replace", "move", "copy", "test"];
    let values = ["1", r#""m""#, r#""k""#, "[2]"];
    let paths: Vec<_> = r#""a" "/a/0" "a/1/b" "a/2" "a/3" "a/-" "a/01" ["a",1] "s" "s/m" "s/k" ["s",[1]] ["s",[1],0] [1] "1" "/" "~1" "x/y""#.split(' ').collect();
    let expression = |_| {
        let mut operation = |_| {
            let [op, path, from, value] =
                [&operations[..], &paths, &paths, &values].map(|all| all[rng.usize(..all.len())]);
            format!(r#"{{"op": "{op}", "path": {path}, "from": {from}, "value": {value}}}"#)
        };
        let (first, second) = (operation(0), operation(1));
        let patched = |operations| {
            format!(r#"[sprintf("%v", [p]) | p := json.patch({document}, [{operations}])]"#)
        };
        format!(
            "[{}, {}]",
            patched(first.clone()),
            patched(format!("{first}, {second}"))
        )
    };
    agree(&(0..200).map(expression).collect::<Vec<_>>());
}

#[test]
fn random_uuids() {
    let mut rng = fastrand::Rng::with_seed(13);
    let expression = |index: usize| {
        let mut text = format!("{:032x}", rng.u128(..));
        text.replace_range(12..13, ["1", "2", "4"][index % 3]);
        format!(r#"uuid.parse("{text}")"#)
    };
    agree(&(0..60).map(expression).collect::<Vec<_>>());
}

#[test]
fn a_call_that_cannot_give_the_value_of_opa_fails_and_quotes_nothing() {
    let cases = [
        (
            r#"split(base64.decode(secret), ",")"#,
            "/3NlY3JldA==",
            "a string is not UTF-8",
        ),
        (
            r#"sprintf("%v", [[base64.decode(secret)]])"#,
            "/3NlY3JldA==",
            "a string is not UTF-8",
        ),
        (
            "urlquery.decode(secret)",
            "secret%ff",
            "a string is not UTF-8",
        ),
        (
            "yaml.is_valid(secret)",
            "[secret:]",
            "a string has unsupported YAML",
        ),
        (
            "json.unmarshal(secret)",
            r#"["secret", 1e400]"#,
            "JSON has a huge number or half a surrogate pair",
        ),
        (
            r#"glob.match("a/**/b", ["/"], secret)"#,
            "a/b",
            "OPA may not follow this glob",
        ),
    ];
    for (call, secret, cause) in cases {
        let rule =
            format!(r#"violation[{{"msg": "m"}}] {{ secret := input.review.object; not {call} }}"#);
        let error = evaluate(&rule, &json!(secret))
            .error
            .map(|error| error.to_string());
        assert_eq!(
            error,
            Some(format!("rego line 2: cannot give OPA's result: {cause}"))
        );
    }
}

#[test]
fn bytes_that_are_not_utf8_are_replaced_in_a_violation() {
    let rule =
        r#"violation[{"msg": b, "details": {b: [b]}}] { b := base64.decode(input.review.object) }"#;
    let violation = evaluate(rule, &json!("YeKC")).violations.remove(0);
    let shown = "a\u{fffd}\u{fffd}";
    assert_eq!(
        (&*violation.message, violation.details),
        (shown, json!({shown: [shown]}))
    );
}

#[test]
fn refused_builtins_are_still_builtins() {
    for (name, expected) in [
        ("http.send", true),
        ("graphql.parse", true),
        ("count", true),
        ("http.sned", false),
        ("weigh", false),
    ] {
        assert_eq!(is_builtin(name), expected, "{name}");
    }
}
