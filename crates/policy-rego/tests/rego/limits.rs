//! Policies that loop or explode.

use std::{ops::RangeBounds, time::Duration};

use policy_rego::{Error, ErrorKind, Options, Program};
use serde_json::json;

use crate::{compile, messages, on_both, on_large_stack, run};

/// `body` starts on line 4 and runs only for one of two objects.
fn program(body: &str, rules: &str, time_limit: Duration) -> Program {
    let rules = format!(
        "violation[{{\"msg\": \"fine\"}}] {{ true }}\nviolation[{{\"msg\": \"m\"}}] {{ on := input.review.object; on\n{body} }}\n{rules}"
    );
    let options = Options {
        time_limit,
        ..Options::default()
    };
    compile(&rules, &options).unwrap()
}

/// The limit that a [`program`] meets. Its evaluator must go on to work for the other object.
fn limit_of(program: &Program, cause: &str) -> Error {
    let mut evaluator = program.evaluator();
    let outcome = run(&mut evaluator, &json!(true));
    let error = outcome.error.expect("it was not stopped");
    assert!(
        error.kind == ErrorKind::Limit && error.message.contains(cause),
        "{error}"
    );
    let afterwards = run(&mut evaluator, &json!(false));
    assert_eq!(
        (messages(&afterwards), &afterwards.error),
        (vec!["fine"], &None)
    );
    error
}

/// Checks that both evaluators stop with one message, within these lines.
fn assert_stopped(
    body: &str,
    rules: &str,
    time_limit: Duration,
    cause: &str,
    lines: impl RangeBounds<u32>,
) {
    println!("{body:.200}");
    let errors = on_both(&program(body, rules, time_limit)).map(|it| limit_of(&it, cause));
    assert_eq!(errors[0].message, errors[1].message);
    let is_within = |error: &Error| lines.contains(&error.location.unwrap().line);
    assert!(errors.iter().all(is_within), "{errors:?}");
}

/// `template` for 1 to `count`, with `N` for the number and `M` for the one before.
fn chain(template: &str, count: usize) -> String {
    (1..=count)
        .map(|n| {
            template
                .replace('N', &n.to_string())
                .replace('M', &(n - 1).to_string())
        })
        .collect()
}

const AMPLE: Duration = Duration::from_secs(600);

#[test]
fn endless_work_runs_out_of_time() {
    let limit = Duration::from_millis(200);
    let loops = "r := numbers.range(1, 1000); r[a]; r[b]; r[c]; r[d]; a + b + c + d < 0";
    assert_stopped(loops, "", limit, "time", 4..=4);
    let calls = format!(
        "f0(x) = x\n{}",
        chain(
            "fN(x) = y { a := fM(x); b := fM(a); c := fM(b); d := fM(c); e := fM(d); y := fM(e) }\n",
            12
        )
    );
    // A scalar argument would be remembered, and take no time.
    on_large_stack(move || assert_stopped("f12([on])", &calls, limit, "time", 5..));
}

#[test]
fn comparisons_of_large_values_run_out_of_time() {
    let large = "a := numbers.range(1, 30000); b := numbers.range(1, 30000); two := [a, b]";
    for work in [
        "{x | numbers.range(1, 50000)[_]; x := two[_]}".to_owned(),
        format!("numbers.range(1, 100)[n]; {}n < 0", "a = b; ".repeat(900)),
    ] {
        let body = format!("{large}; {work}");
        assert_stopped(&body, "", Duration::from_millis(200), "time", 4..=4);
    }
}

#[test]
fn large_values_run_out_of_memory() {
    let bodies = [
        format!(
            "s0 := \"ab\"; {}true",
            chain("sN := concat(\"\", [sM, sM, sM, sM]); ", 30)
        ),
        format!(
            "s0 := \"aaaaaaaa\"; {}true",
            chain("sN := replace(sM, \"a\", sM); ", 9)
        ),
        format!(
            "s0 := \"ab\"; {}true",
            chain("sN := sprintf(\"%v%[1]v%[1]v%[1]v\", [sM]); ", 30)
        ),
        format!(
            "a0 := [sprintf(\"%9999v\", [1])]; {}true",
            chain("aN := array.concat(aM, aM); ", 60)
        ),
        format!(
            "a0 := [on]; b0 := [on]; {}a60 == b60",
            chain("aN := [aM, aM]; bN := [bM, bM]; ", 60)
        ),
        format!(
            "a0 := on; {}sprintf(\"%v\", [a60])",
            chain("aN := {\"l\": aM, \"r\": aM}; ", 60)
        ),
        format!(
            "a0 := on; {}json.marshal(a40)",
            chain("aN := [aM | [1, 2, 3][_]]; ", 40)
        ),
        format!("n0 := 3; {}true", chain("nN := nM * nM; ", 60)),
        "numbers.range(1, 20000000000)".into(),
        "net.cidr_expand(\"::/0\")".into(),
        "bits.lsh(1, 100000000000)".into(),
        "[s | numbers.range(1, 10000)[i]; s := sprintf(\"%999999v\", [i])]".into(),
    ];
    for body in bodies {
        assert_stopped(&body, "", AMPLE, "memory", 4..=4);
    }
}

#[test]
fn values_that_double_through_rules_run_out_of_memory() {
    let sets = format!("s0 = 1\n{}", chain("sN[[1, sM]]\nsN[[2, sM]]\n", 40));
    let in_order = chain("sN[_][0] == 1; ", 40) + "true";
    assert_stopped(&in_order, &sets, AMPLE, "memory", 5..);
    let functions = format!("f0(x) = [x, x]\n{}", chain("fN(x) = fM(fM(x))\n", 7));
    assert_stopped("f7(on) == f7(on)", &functions, AMPLE, "memory", 5..=5);
}

#[test]
fn a_comprehension_that_keeps_too_much_runs_out_of_memory() {
    let row = vec!["a"; 1000].join(", ");
    let body = format!("r := numbers.range(1, 1000); [[{row}] | r[a]; r[b]; r[c]]");
    assert_stopped(&body, "", AMPLE, "memory", 4..=4);
}

#[test]
fn sets_that_double_without_a_literal_run_out_of_memory() {
    let sets = chain("sN[sM]\nsN[tM]\ntN[sM]\ntN[tM]\ntN[1]\n", 40);
    let body = chain("sN; tN; ", 40) + "true";
    assert_stopped(
        &body,
        &format!("s0 = 1\nt0 = 2\n{sets}"),
        AMPLE,
        "memory",
        5..,
    );
}

#[test]
fn deeply_nested_values_are_stopped() {
    on_large_stack(|| {
        let wraps = format!("f0(x) = [x]\n{}", chain("fN(x) = fM(fM(x))\n", 11));
        assert_stopped("json.marshal(f11(on))", &wraps, AMPLE, "nested", 5..=5);
    });
}

/// regorus stops long before, so this also fails unless the direct evaluator really runs.
#[test]
fn the_direct_evaluator_follows_calls_much_deeper_than_regorus() {
    on_large_stack(|| {
        let calls = chain("fN(x) = y { y := concat(\"\", [fM(x), \"a\"]) }\n", 990);
        let body = r#"count(f990("b")) == 991"#;
        let [direct, plain] = on_both(&program(body, &format!("f0(x) = x\n{calls}"), AMPLE));
        let mut evaluator = direct.evaluator();
        let outcome = run(&mut evaluator, &json!(true));
        assert_eq!(messages(&outcome), ["fine", "m"], "{outcome:?}");
        assert!(limit_of(&plain, "nested").location.unwrap().line > 4);
    });
}

#[test]
fn the_direct_evaluator_stops_before_its_stack_ends() {
    on_large_stack(|| {
        let bodies = [
            "x[_]; x[_]; x[_]; x[_]; fM(x)",
            "[1 | [1 | [1 | [1 | fM(x)]]]]",
        ];
        for body in bodies {
            let calls = chain(&format!("fN(x) {{ {body} }}\n"), 900);
            let deep = program("f900([on])", &format!("f0(x) = x\n{calls}"), AMPLE);
            // Each function takes five levels, and `violation` one.
            assert_eq!(limit_of(&deep, "nested").location.unwrap().line, 106);
        }
    });
}

/// The literals come to more than the memory limit, but no solution keeps them.
#[test]
fn a_long_evaluation_within_the_limit_completes() {
    let rules = r#"violation[{"msg": format_int(count(pairs), 10)}] {
        r := numbers.range(1, input.review.object)
        pairs := [1 | r[a]; r[b]; row := [ROW]; a == b]
    }"#;
    let options = Options {
        time_limit: Duration::MAX,
        ..Options::default()
    };
    let program = compile(&rules.replace("ROW", &["a"; 500].join(", ")), &options).unwrap();
    let mut evaluator = program.evaluator();
    let outcome = run(&mut evaluator, &json!(100));
    assert_eq!(messages(&outcome), ["100"]);
}
