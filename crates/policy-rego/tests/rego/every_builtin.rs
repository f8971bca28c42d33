//! Every builtin that we accept, on seeded arguments, here and in the real `opa`.
//!
//! `FLOTILLA_TEST_SEED` gives other arguments, and `FLOTILLA_TEST_COUNT` more calls of each builtin.
//! `FLOTILLA_TEST_BUILTINS` keeps only the builtins whose names start with it.

use std::{collections::BTreeMap, env, fs, process::Command};

use fastrand::Rng;
use policy_rego::{ErrorKind, Options, Program, is_builtin};
use serde_json::{Value, json};
use testbed::programs::{self, OPA};

use crate::{arguments, compile, on_both, run};

const CALLS_IN_A_RUN: usize = 1000;
/// JSON has no sets and no binary strings, so each argument says what to make of it. Each result
/// comes with its type and, if it is a string, its bytes.
const HELPERS: &str = r#"
argument(a) = a.value
argument(a) = base64.decode(a.bytes)
argument(a) = [base64.decode(x) | x := a.each_bytes[_]] { a.each_bytes }
argument(a) = {x | x := a.set[_]} { a.set }
argument(a) = {s | xs := a.sets[_]; s := {x | x := xs[_]}} { a.sets }
shown(v) = [type_name(v), v, [h | h := hex.encode([v, input.review][count([])])]]
"#;

/// A comprehension that holds the results of a call with the arguments `call`.
fn results(name: &str, arity: usize) -> String {
    let arguments = Vec::from_iter((0..arity).map(|at| format!("argument(call[{at}])"))).join(", ");
    let body = match name {
        "eq" => "v := count([1 | eq(argument(call[0]), argument(call[1]))])".into(),
        "print" => "print(call); v := true".into(),
        "time.now_ns" => "v := time.now_ns() > 1700000000000000000".into(),
        // OPA keeps a number's spelling, which may not be JSON.
        "to_number" => format!("v := to_number({arguments}) + 0"),
        "walk" => format!("v := {{[p, x] | walk({arguments}, [p, x])}}"),
        _ => format!("v := {name}({arguments})"),
    };
    format!("[shown(v) | {body}]")
}

fn opa(arguments: &str, files: &[(&str, String)]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let output = Command::new(programs::find(OPA).unwrap())
        .current_dir(folder.path())
        .env("TZ", "UTC")
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let [reply, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    // The calls of `print` each write an array.
    let errors = String::from_iter(
        errors
            .split_inclusive('\n')
            .filter(|line| !line.starts_with('[')),
    );
    assert!(
        output.status.success(),
        "opa failed: {reply:.3000}{errors:.1200}"
    );
    // The reply has one value on each line, and serde_json cannot hold a number such as `1e400`.
    let readable = reply.lines().map(|line| {
        let last = line.trim_end_matches(',').rsplit(' ').next().unwrap();
        match last.parse().is_ok_and(f64::is_infinite) {
            true => line.replace(last, r#""a huge number""#),
            false => line.trim().into(),
        }
    });
    serde_json::from_str(&String::from_iter(readable)).unwrap()
}

struct Builtin {
    name: String,
    arity: usize,
    programs: [Program; 2],
}

/// Those of OPA's own list of builtins that a template may call.
fn accepted() -> Vec<Builtin> {
    let capabilities = opa("capabilities --current", &[]);
    let accept = |builtin: &Value| {
        let name = builtin["name"].as_str().unwrap().to_owned();
        assert!(is_builtin(&name), "{name} is unknown");
        let arity = builtin["decl"]["args"].as_array().map_or(0, Vec::len);
        let rule = format!(
            r#"violation[{{"msg": "", "details": d}}] {{ call := input.review.object; d := {} }}"#,
            results(&name, arity)
        );
        match compile(&format!("{HELPERS}{rule}"), &Options::default()) {
            Ok(program) => Some(Builtin {
                name,
                arity,
                programs: on_both(&program),
            }),
            Err(error) if error.message.contains("not supported") || name == "assign" => None,
            Err(error) => panic!("{name}: {error}"),
        }
    };
    capabilities["builtins"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(accept)
        .collect()
}

fn results_of_opa(builtins: &[Builtin], calls: &[Vec<Value>]) -> Value {
    let mut module = format!("package test\n{HELPERS}");
    for (index, Builtin { name, arity, .. }) in builtins.iter().enumerate() {
        let results = results(name, *arity);
        module += &format!(
            "all_results[\"{name}\"] = [r | call := input.calls[{index}][_]; r := {results}]\n"
        );
    }
    let files = [
        ("test.rego", module),
        (
            "input.json",
            json!({"review": {}, "calls": calls}).to_string(),
        ),
    ];
    let mut reply = opa(
        "eval --v0-compatible -d test.rego -i input.json data.test.all_results",
        &files,
    );
    reply["result"][0]["expressions"][0]["value"].take()
}

/// Integers of 64 bits must be equal unless they come from fractions. Other numbers must be equal in
/// their first 15 digits.
fn is_same(ours: &Value, theirs: &Value, from_fractions: bool) -> bool {
    match (ours, theirs) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b, from_fractions))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys())
                && a.values()
                    .zip(b.values())
                    .all(|(a, b)| is_same(a, b, from_fractions))
        }
        (Value::Number(a), Value::Number(b)) if from_fractions || !a.is_i64() || !b.is_i64() => {
            let [a, b] = [a, b].map(|number| number.as_f64().unwrap());
            (a - b).abs() <= b.abs() * 1e-15
        }
        _ => ours == theirs,
    }
}

fn has_fraction(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_fraction),
        Value::Object(fields) => fields.values().any(has_fraction),
        _ => value.is_f64(),
    }
}

#[derive(Default)]
struct Tally {
    defined: usize,
    undefined: usize,
    failed: usize,
    differences: Vec<String>,
}

impl Tally {
    fn compare(&mut self, program: &Program, calls: &[Value], expected: &Value) {
        let manual = include_str!("../../../../docs/reference/rego.md");
        let mut evaluator = program.evaluator();
        for (call, theirs) in calls.iter().zip(expected.as_array().unwrap()) {
            let outcome = run(&mut evaluator, call);
            // An error must be one of the manual's, word for word, so it cannot quote an argument.
            let is_listed = |message: &str| {
                let cause = message.strip_prefix("cannot give OPA's result: ");
                cause.is_some_and(|cause| manual.contains(&format!("| `{cause}` |")))
            };
            let ours = match outcome.error {
                Some(error) if error.kind == ErrorKind::Limit || is_listed(&error.message) => {
                    self.failed += 1;
                    continue;
                }
                Some(error) => error.to_string().into(),
                None => outcome.violations[0].details.clone(),
            };
            match is_same(
                &ours,
                theirs,
                call.as_array().unwrap().iter().any(has_fraction),
            ) {
                true if ours == json!([]) => self.undefined += 1,
                true => self.defined += 1,
                false => self
                    .differences
                    .push(format!("{call}\n    OPA: {theirs}\n    ours: {ours}")),
            }
        }
    }
}

#[test]
fn every_builtin_gives_the_value_of_opa_or_fails() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let mut random = Rng::with_seed(setting("FLOTILLA_TEST_SEED", 1) as u64);
    let count = setting("FLOTILLA_TEST_COUNT", 100);
    let (mut builtins, mut tallies) = (accepted(), BTreeMap::<_, Tally>::new());
    assert!(
        builtins.len() > 150,
        "only {} builtins load",
        builtins.len()
    );
    if let Ok(prefix) = env::var("FLOTILLA_TEST_BUILTINS") {
        builtins.retain(|builtin| builtin.name.starts_with(&prefix));
    }
    for start in (0..count).step_by(CALLS_IN_A_RUN) {
        let calls = Vec::from_iter(builtins.iter().map(|builtin| {
            let calls = (start..count).take(CALLS_IN_A_RUN);
            Vec::from_iter(calls.map(|_| arguments::call(&builtin.name, &mut random)))
        }));
        let expected = results_of_opa(&builtins, &calls);
        for (Builtin { name, programs, .. }, calls) in builtins.iter().zip(&calls) {
            let tally = tallies.entry(name).or_default();
            // Both evaluators call the same code, so the slow one gets only a sample.
            tally.compare(&programs[0], calls, &expected[name]);
            let mut sample = Tally::default();
            sample.compare(&programs[1], &calls[..calls.len() / 10], &expected[name]);
            tally.differences.append(&mut sample.differences);
        }
    }
    let mut problems = String::new();
    for (name, tally) in &mut tallies {
        tally.differences.sort_by_key(String::len);
        tally.differences.dedup();
        for difference in tally.differences.iter().take(5) {
            problems += &format!(
                "{name} (one of {}): {difference}\n",
                tally.differences.len()
            );
        }
        if tally.defined < count / 20 || tally.failed > count / 2 {
            problems += &format!(
                "{name}: only {} values, and {} errors\n",
                tally.defined, tally.failed
            );
        }
    }
    let sum = |part: fn(&Tally) -> usize| tallies.values().map(part).sum::<usize>();
    let (defined, undefined, failed) = (
        sum(|it| it.defined),
        sum(|it| it.undefined),
        sum(|it| it.failed),
    );
    println!(
        "{} builtins: {defined} equal values, {undefined} undefined in both, {failed} listed errors",
        tallies.len()
    );
    assert!(problems.is_empty(), "{problems}");
}
