//! CEL that is too large, too deep, or never ends.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::cap::{MEBIBYTES, nested};
use crate::check::Expect::{Refused, Works};
use crate::check::{check, check_all, policy};

/// A policy that evaluates `truth`, and reports a violation after it.
fn cel(truth: &str) -> String {
    with_variables(Vec::new(), truth)
}

fn with_variables(variables: Vec<Value>, truth: &str) -> String {
    let validations = json!([{"expression": truth}, {"expression": "false"}]);
    policy(
        "Hostile",
        "K8sNativeValidation",
        json!({"variables": variables, "validations": validations}),
    )
}

/// Variables that each apply `step` to the one before, which `@` stands for, as it does in `truth`.
fn repeated(first: &str, step: &str, times: usize, truth: &str) -> String {
    let on = |text: &str, number: usize| text.replace('@', &format!("variables.v{number}"));
    let variable = |number: usize| {
        let expression = number
            .checked_sub(1)
            .map_or(first.to_owned(), |before| on(step, before));
        json!({"name": format!("v{number}"), "expression": expression})
    };
    with_variables((0..=times).map(variable).collect(), &on(truth, times))
}

#[tokio::test]
async fn an_expression_has_limits_of_size_and_nesting() -> Result<()> {
    let of_length = |length: usize| cel(&format!("'{}' != ''", "x".repeat(length - 8)));
    let parentheses = |levels| cel(&nested("(", "true", ")", levels));
    let pattern = |text: &str| cel(&format!("!''.matches(r'{text}')"));
    let (too_deep, too_large) = (
        Refused("nested over 250 levels"),
        Refused("expression too large"),
    );
    check_all(vec![
        ("100,000 characters", of_length(100_000), Works),
        (
            "one more",
            of_length(100_001),
            Refused("longer than 100000 characters"),
        ),
        ("240 parentheses", parentheses(240), Works),
        ("251 parentheses", parentheses(251), too_deep),
        ("endless parentheses", parentheses(49_000), too_deep),
        (
            "endless fields",
            cel(&format!("object{}", ".a".repeat(49_000))),
            Refused("nested over"),
        ),
        (
            "1,998 variables deep",
            repeated("true", "@", 1998, "@"),
            Works,
        ),
        (
            "2,001 variables deep",
            repeated("true", "@", 2001, "@"),
            Refused("nested over 2000 levels"),
        ),
        ("1,000 repeats", pattern("a{1000}"), Works),
        (
            "repeats of repeats",
            pattern("((a{1000}){1000}){1000}"),
            Refused("invalid repeat count"),
        ),
        (
            "257 Unicode classes",
            pattern(&r"\pL".repeat(257)),
            too_large,
        ),
    ])
    .await
}

#[tokio::test]
async fn an_evaluation_has_limits_of_cost_memory_and_nesting() -> Result<()> {
    let loops = |count| {
        cel(&format!(
            "lists.range({count}).all(a, lists.range(1000).all(b, a >= 0))"
        ))
    };
    // 2^n bytes, and as many on the way.
    let text = |n| repeated("'x'", "@ + @", n, "@ != ''");
    let levels = |hundreds| {
        repeated(
            "[1]",
            &format!("@.map(x, {})", nested("[", "x", "]", 100)),
            hundreds,
            "@ == @",
        )
    };
    let (too_costly, too_large) = (Refused("cost budget"), Refused("memory limit of 64 MiB"));
    check_all(vec![
        ("within the budget", loops(160), Works),
        ("over the budget", loops(210), too_costly),
        ("32 MiB built", text(24), Works),
        ("128 MiB built", text(26), too_large),
        (
            "a vast range",
            cel("lists.range(9223372036854775807) != []"),
            too_large,
        ),
        ("900 levels", levels(9), Works),
        (
            "1,100 levels",
            levels(11),
            Refused("nested over 1000 levels"),
        ),
        (
            "a slow search",
            repeated("'x'", "@ + @", 20, "@.matches('.{1000}y')"),
            too_costly,
        ),
    ])
    .await
}

#[tokio::test]
async fn cheap_but_endless_work_ends_at_the_timeout() -> Result<()> {
    let endless = repeated("dyn([])", "dyn([@, @])", 60, "@ == @");
    let folder = Scratch::new()?;
    check(
        &folder.write("hostile", endless)?,
        MEBIBYTES,
        "500ms",
        Refused("time limit"),
    )
    .await
}
