//! Rego that is too large, too deep, or never ends.

use anyhow::Result;
use serde_json::json;
use testbed::Scratch;

use crate::cap::{MEBIBYTES, chain, nested};
use crate::check::Expect::{Refused, Works};
use crate::check::{check, check_all, policy};

fn source(body: &str, rules: &str) -> String {
    format!(
        "package p\nviolation[{{\"msg\": \"m\"}}] {{ name := input.review.name; {body} }}\n{rules}"
    )
}

fn rego(body: &str, rules: &str) -> String {
    policy("Hostile", "Rego", json!({"rego": source(body, rules)}))
}

#[tokio::test]
async fn a_source_has_limits_of_size_and_nesting() -> Result<()> {
    let of_size = |bytes: usize| rego("name", &"#".repeat(bytes - source("name", "").len()));
    let brackets =
        |open, close, levels| rego(&format!("x := {}", nested(open, "name", close, levels)), "");
    let arguments = |count: usize| {
        let (parameters, names) = (chain(", p#", count - 1), chain(", name", count - 1));
        rego(
            &format!("f(name{names})"),
            &format!("f(p0{parameters}) = p0"),
        )
    };
    let steps = |count| {
        rego(
            &format!("v0 := name; {}true", chain("v# := lower(v@); ", count)),
            "",
        )
    };
    let rules = |count| {
        rego(
            &format!("r{count}"),
            &format!("r0 = input.review.name\n{}", chain("r# = r@\n", count)),
        )
    };
    let too_deep = Refused("nested too deeply");
    check_all(vec![
        ("2 MiB", of_size(2 << 20), Works),
        (
            "a byte more",
            of_size((2 << 20) + 1),
            Refused("larger than 2 MiB"),
        ),
        ("some brackets", brackets("[", "]", 20), Works),
        ("too many brackets", brackets("[", "]", 401), too_deep),
        ("endless brackets", brackets("[", "]", 100_000), too_deep),
        ("endless parentheses", brackets("(", ")", 100_000), too_deep),
        ("endless sets", brackets("{", "}", 100_000), too_deep),
        ("endless operators", brackets("", " + 1", 100_000), too_deep),
        ("200 arguments", arguments(200), Works),
        (
            "201 arguments",
            arguments(201),
            Refused("more than 200 arguments"),
        ),
        ("a long body", steps(500), Works),
        (
            "too long a body",
            steps(10_001),
            Refused("the body is too long"),
        ),
        ("a chain of rules", rules(10), Works),
        ("too long a chain", rules(5_000), too_deep),
    ])
    .await
}

#[tokio::test]
async fn an_evaluation_has_limits_of_memory_and_nesting() -> Result<()> {
    // A text of 2^n bytes, from one that only the object can tell.
    let doubling = |n| {
        format!(
            "s0 := substring(name, 0, 1); {}",
            chain(r#"s# := concat("", [s@, s@]); "#, n)
        )
    };
    let text = |n| rego(&format!("{}startswith(s{n}, s0)", doubling(n)), "");
    let mebibytes = |count| {
        let copies = format!(
            r#"[1 | numbers.range(1, {count})[i]; concat("", [s20, format_int(i, 10)]) != name]"#
        );
        rego(&format!("{}count({copies}) > 0", doubling(20)), "")
    };
    let shared = format!(
        "a0 := [name]; b0 := [name]; {}a60 == b60",
        chain("a# := [a@, a@]; b# := [b@, b@]; ", 60)
    );
    // 2^n levels.
    let wrapped = |n| {
        rego(
            &format!("json.marshal(f{n}(name))"),
            &format!("f0(x) = [x]\n{}", chain("f#(x) = f@(f@(x))\n", n)),
        )
    };
    let calls = |n| {
        rego(
            &format!("f{n}(name)"),
            &format!("f0(x) = x\n{}", chain("f#(x) = f@(x)\n", n)),
        )
    };
    let shift = |bits| rego(&format!("bits.lsh(count([name]), {bits}) > 0"), "");
    let (too_large, too_deep) = (Refused("memory limit"), Refused("nested too deeply"));
    check_all(vec![
        ("a text of 32 MiB", text(25), Works),
        ("a text of 128 MiB", text(27), too_large),
        ("120 MiB built", mebibytes(120), Works),
        ("300 MiB built", mebibytes(300), too_large),
        ("a tree of shared parts", rego(&shared, ""), too_large),
        (
            "a vast range",
            rego("numbers.range(count(name), 20000000000)", ""),
            too_large,
        ),
        ("512 levels", wrapped(9), Works),
        ("1,024 levels", wrapped(10), too_deep),
        ("900 calls", calls(900), Works),
        ("1,100 calls", calls(1100), too_deep),
        ("1,024 bits", shift(1023), Works),
        ("1,026 bits", shift(1025), too_large),
    ])
    .await
}

#[tokio::test]
async fn an_endless_loop_ends_at_the_timeout() -> Result<()> {
    let endless = rego(
        "r := numbers.range(count(name), 1000); r[a]; r[b]; r[c]; r[d]; a + b + c + d < 0",
        "",
    );
    let folder = Scratch::new()?;
    check(
        &folder.write("hostile", endless)?,
        MEBIBYTES,
        "500ms",
        Refused("time limit"),
    )
    .await
}
