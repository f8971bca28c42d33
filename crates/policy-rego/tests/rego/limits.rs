//! Policies that loop or explode.

use std::time::Duration;

use policy_rego::{ErrorKind, Inventory, Options};
use serde_json::json;

use crate::{compile, messages, no_parameters, on_large_stack, review};

/// `body` starts on line 4 and runs only for one of two objects. Returns the error's line.
fn stopped(body: &str, rules: &str, time_limit: Duration, cause: &str) -> u32 {
    let rules = format!(
        "violation[{{\"msg\": \"fine\"}}] {{ true }}\nviolation[{{\"msg\": \"m\"}}] {{ on := input.review.object; on\n{body} }}\n{rules}"
    );
    let program = compile(
        &rules,
        &Options {
            time_limit,
            ..Options::default()
        },
    )
    .unwrap();
    let mut evaluator = program.evaluator(&Inventory::default());
    let outcome = evaluator.evaluate(&review(&json!(true)), &no_parameters());
    let error = outcome
        .error
        .unwrap_or_else(|| panic!("not stopped: {body:.200}"));
    assert!(
        error.kind == ErrorKind::Limit && error.message.contains(cause),
        "{error}\n{body:.200}"
    );
    let afterwards = evaluator.evaluate(&review(&json!(false)), &no_parameters());
    assert_eq!(
        (messages(&afterwards), &afterwards.error),
        (vec!["fine"], &None),
        "{body:.200}"
    );
    error.location.unwrap().line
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
    assert_eq!(stopped(loops, "", limit, "time"), 4);
    let calls = format!(
        "f0(x) = x\n{}",
        chain(
            "fN(x) = y { a := fM(x); b := fM(a); c := fM(b); d := fM(c); e := fM(d); y := fM(e) }\n",
            12
        )
    );
    // A scalar argument would be remembered, and take no time.
    on_large_stack(move || assert!(stopped("f12([on])", &calls, limit, "time") > 4));
}

#[test]
fn comparisons_of_large_values_run_out_of_time() {
    let large = "a := numbers.range(1, 100000); b := numbers.range(1, 100000); two := [a, b]";
    for work in [
        "{x | numbers.range(1, 50000)[_]; x := two[_]}".to_owned(),
        format!("numbers.range(1, 100)[n]; {}n < 0", "a = b; ".repeat(900)),
    ] {
        let body = format!("{large}; {work}");
        assert_eq!(stopped(&body, "", Duration::from_millis(200), "time"), 4);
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
        assert_eq!(stopped(&body, "", AMPLE, "memory"), 4);
    }
}

#[test]
fn values_that_double_through_rules_run_out_of_memory() {
    let sets = format!("s0 = 1\n{}", chain("sN[[1, sM]]\nsN[[2, sM]]\n", 40));
    let in_order = chain("sN[_][0] == 1; ", 40) + "true";
    assert!(stopped(&in_order, &sets, AMPLE, "memory") > 4);
    let functions = format!("f0(x) = [x, x]\n{}", chain("fN(x) = fM(fM(x))\n", 7));
    assert_eq!(stopped("f7(on) == f7(on)", &functions, AMPLE, "memory"), 5);
}

#[test]
fn a_comprehension_that_keeps_too_much_runs_out_of_memory() {
    let row = vec!["a"; 1000].join(", ");
    let body = format!("r := numbers.range(1, 1000); [[{row}] | r[a]; r[b]; r[c]]");
    assert_eq!(stopped(&body, "", AMPLE, "memory"), 4);
}

#[test]
fn deep_nesting_is_stopped() {
    on_large_stack(|| {
        let calls = |depth| format!("f0(x) = x\n{}", chain("fN(x) = fM(x)\n", depth));
        assert!(stopped("f100(on)", &calls(100), AMPLE, "nested") > 4);
        let wraps = format!("f0(x) = [x]\n{}", chain("fN(x) = fM(fM(x))\n", 11));
        assert_eq!(stopped("json.marshal(f11(on))", &wraps, AMPLE, "nested"), 5);

        let allowed = format!(
            "violation[{{\"msg\": f25(\"deep\")}}] {{ true }}\n{}",
            calls(25)
        );
        assert_eq!(messages(&crate::evaluate(&allowed, &json!({}))), ["deep"]);
    });
}

/// The first, unmetered attempt is cut short by the clock; the result must not show it.
#[test]
fn a_long_evaluation_within_the_limit_completes() {
    let rules = r#"violation[{"msg": format_int(count(pairs), 10)}] {
        r := numbers.range(1, input.review.object)
        pairs := [1 | r[a]; r[b]; a < b]
    }"#;
    let program = compile(
        rules,
        &Options {
            time_limit: AMPLE,
            ..Options::default()
        },
    )
    .unwrap();
    let mut evaluator = program.evaluator(&Inventory::default());
    for (size, expected) in [(400, "79800"), (3, "3"), (4, "6")] {
        assert_eq!(
            messages(&evaluator.evaluate(&review(&json!(size)), &no_parameters())),
            [expected]
        );
    }
}
