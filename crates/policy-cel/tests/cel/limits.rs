//! Expressions that loop, explode or nest too deeply are stopped, with their field and line.

use std::time::Duration;

use policy_cel::{Outcome, Program};
use serde_json::{Value, json};

use crate::{compile, evaluate, on_large_stack, review, run, validating};

const ENDLESS: &str = "lists.range(9000).all(a, lists.range(9000).all(b, true))";
const OUT_OF_BUDGET: &str =
    "validation failed due to running out of cost budget, no further validation rules will be run";
const COST: &str = "stopped at the cost budget of 1000000";
const MEMORY: &str = "stopped at the memory limit of 64 MiB";

fn error(outcome: Outcome) -> String {
    outcome
        .error
        .map_or(String::new(), |error| error.to_string())
}

/// `v0` is `first`, each later variable is `step` of the one before, and `check` reads the last.
fn chain(first: &str, step: &str, length: usize, check: &str) -> Value {
    let of = |text: &str, index: usize| text.replace('@', &format!("variables.v{index}"));
    let steps = (0..length).map(|index| of(step, index));
    let texts = [first.to_owned()].into_iter().chain(steps).enumerate();
    let variables =
        texts.map(|(index, text)| json!({"name": format!("v{index}"), "expression": text}));
    json!({
        "variables": variables.collect::<Value>(),
        "validations": [{"expression": of(check, length)}],
    })
}

#[test]
fn the_cost_budget_stops_a_loop_wherever_it_is() {
    let late = format!("false ||\n{ENDLESS} || true");
    let in_message = format!("failed messageExpression: {OUT_OF_BUDGET}");
    let cancelled = format!(
        "expression '{late}' resulted in error: operation cancelled: actual cost limit exceeded"
    );
    let cases: [(Value, &str, &[&str]); 5] = [
        (
            json!({"validations": [{"expression": "false"}, {"expression": late}]}),
            "validations[1].expression",
            &[OUT_OF_BUDGET],
        ),
        (
            json!({"validations": [{"expression": late}], "failurePolicy": "Ignore"}),
            "validations[0].expression",
            &[],
        ),
        (
            chain(&late, "[1].exists(n, @)", 1, "@ || true"),
            "variables[0].expression",
            &[OUT_OF_BUDGET],
        ),
        (
            json!({"matchCondition": [{"name": "c", "expression": late}]}),
            "matchCondition[0].expression",
            &[&cancelled],
        ),
        (
            json!({"validations": [
                {"expression": "false", "messageExpression": format!("string({late})")},
                {"expression": "true"},
            ]}),
            "validations[0].messageExpression",
            &[&in_message, &in_message],
        ),
    ];
    for (source, field, messages) in cases {
        let outcome = run(&source);
        assert_eq!(outcome.messages, messages, "{field}");
        assert_eq!(error(outcome), format!("{field}, line 2: {COST}"));
    }
}

/// Gatekeeper agrees on both sizes.
#[test]
fn each_evaluation_has_the_whole_budget() {
    let loops = |n: u32| format!("lists.range({n}).all(a, lists.range(1000).all(b, a >= 0))");
    let within = compile(&validating(&loops(160)));
    for _ in 0..2 {
        assert_eq!(evaluate(&within, &review()), Outcome::default());
    }
    assert_eq!(run(&validating(&loops(210))).messages, [OUT_OF_BUDGET]);
}

#[test]
fn the_memory_limit_stops_whatever_grows() {
    let text = |check| chain("'0123456789abcdef'", "@ + @", 18, check);
    let cases = [
        chain("'ab'", "@ + @", 40, "@ == ''"),
        chain("[1]", "@ + @", 40, "@ == []"),
        chain("'aaaa'", "@.replace('a', @)", 8, "@ == ''"),
        chain("'ab'", "[@, @, @].join(@)", 20, "@ == ''"),
        chain("'ab'", "'%s%s'.format([@, @])", 40, "@ == ''"),
        text("@.split('') == []"),
        text("lists.range(100).map(n, @).sort() == []"),
        text("lists.range(100).all(n, @.upperAscii() != '')"),
        validating("lists.range(9223372036854775807) == []"),
    ];
    for source in cases {
        let error = error(run(&source));
        assert!(
            error.ends_with(&format!(".expression, line 1: {MEMORY}")),
            "{error}: {source}"
        );
    }
}

#[test]
fn the_time_limit_stops_work_that_costs_little() {
    // Each list holds the one before twice: 2^60 leaves in a few hundred bytes.
    let doubled = |check| chain("dyn([])", "dyn([@, @])", 60, check);
    let cases = [
        doubled("@ == @"),
        doubled("@.flatten(99) == []"),
        doubled("'%s'.format([@]) == ''"),
        validating("lists.range(200000).distinct() == []"),
        validating("sets.contains(lists.range(200000), lists.range(200000))"),
        chain("lists.range(100000)", "", 0, "@.all(n, !(-1 in @))"),
        validating(r"lists.range(50000).all(n, !''.matches('\\pL{50}' + string(n)))"),
    ];
    let time_limit = Duration::from_millis(20);
    for source in cases {
        let program = Program::compile(&source, time_limit).unwrap();
        assert_eq!(
            error(evaluate(&program, &review())),
            "validations[0].expression, line 1: stopped at the CPU time limit of 20ms",
            "{source}"
        );
    }
}

#[test]
fn a_search_that_could_not_be_interrupted_is_not_started() {
    let source = chain("'0123456789abcdef'", "@ + @", 16, "@.matches('.{1000}x')");
    assert_eq!(
        error(run(&source)),
        format!("validations[0].expression, line 1: {COST}")
    );
}

#[test]
fn oversized_expressions_do_not_compile() {
    on_large_stack(|| {
        let nested = |open: &str, close: &str, levels| {
            validating(&format!(
                "{}true{}",
                open.repeat(levels),
                close.repeat(levels)
            ))
        };
        let pattern = |text: &str| validating(&format!("''.matches(r'{text}')"));
        let too_deep = "nested over 250 levels deep";
        let cases = [
            (nested("(", ")", 5000), too_deep),
            (nested("", " == true", 300), too_deep),
            (
                nested("", " ", 100_000),
                "the expression is longer than 100000 characters",
            ),
            (
                chain("true", "!@", 1500, "@"),
                "nested over 2000 levels deep, counting its variables",
            ),
            (pattern(&r"\pL".repeat(300)), "expression too large"),
            (pattern("((a{1000}){1000}){1000}"), "invalid repeat count"),
        ];
        for (source, cause) in cases {
            let error = compile(&source).compile_errors()[0].to_string();
            assert!(error.ends_with(cause), "{error}");
        }
    });
}

#[test]
fn the_deepest_expressions_and_documents_run() {
    on_large_stack(|| {
        let loops = format!("{}@{}", "[1].all(n, ".repeat(240), ")".repeat(240));
        for source in [chain("true", &loops, 8, "@"), chain("true", "@", 1998, "@")] {
            assert_eq!(run(&source), Outcome::default());
        }
        let object = (0..256).fold(json!(1), |inner, _| json!({"a": inner}));
        let program = compile(&validating(
            "object == object && '%s'.format([object]) != ''",
        ));
        assert_eq!(
            evaluate(&program, &json!({"object": object})),
            Outcome::default()
        );
    });
}

#[test]
fn a_value_nested_without_bound_is_stopped() {
    on_large_stack(|| {
        let wrap = format!("@.map(item, {}item{})", "[".repeat(200), "]".repeat(200));
        for check in ["@ == @", "'%s'.format([@]) == ''"] {
            assert_eq!(
                error(run(&chain("[1]", &wrap, 6, check))),
                "validations[0].expression, line 1: stopped at a value nested over 1000 levels deep"
            );
        }
    });
}
