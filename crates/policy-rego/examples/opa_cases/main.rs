//! Runs OPA's own test cases on both evaluators, as far as a case fits into a template.
//! A case passes if its result is right, or if it is refused for something that the manual lists.
//!
//! Usage: `cargo run -p policy-rego --example opa_cases -- CASES_DIR docs/reference/rego.md`

#[expect(dead_code, reason = "the tests and the other example use the rest")]
#[path = "../../tests/rego/opa.rs"]
mod opa;
mod template;

use std::{collections::BTreeMap, convert::identity, fs, path::Path, process::ExitCode, thread};

use anyhow::{Context, Result, bail, ensure};
use policy_rego::Options;
use serde_json::Value;

/// The stack that policy-rego asks for.
const STACK: usize = 64 << 20;

#[derive(Default)]
struct Tally {
    right: usize,
    wrong: usize,
    /// By the manual's words for what is refused.
    refused: BTreeMap<String, usize>,
    unlisted: usize,
    /// By the reason.
    unfit: BTreeMap<&'static str, usize>,
}

fn main() -> Result<ExitCode> {
    let [_, cases, manual] = &Vec::from_iter(std::env::args_os())[..] else {
        bail!("usage: opa_cases CASES_DIR docs/reference/rego.md");
    };
    let read = |path: &Path| {
        fs::read_to_string(path).with_context(|| format!("could not read {}", path.display()))
    };
    let cases = read(&Path::new(cases).join("cases.jsonl"))?;
    let listed = Listed::in_manual(&read(manual.as_ref())?)?;
    let runner = thread::Builder::new().stack_size(STACK);
    let Ok(tally) = runner.spawn(move || run(&cases, &listed))?.join() else {
        bail!("a case panicked");
    };
    let Tally {
        right,
        wrong,
        refused,
        unlisted,
        unfit,
    } = tally?;
    ensure!(right + wrong > 0, "no case ran");

    let counts: Vec<_> = refused
        .iter()
        .map(|(what, count)| format!("{count} {what}"))
        .collect();
    println!("refused: {}", counts.join("; "));
    let reasons: Vec<_> = unfit
        .iter()
        .map(|(why, count)| format!("{count} {why}"))
        .collect();
    let (refused, unfit): (usize, usize) = (refused.values().sum(), unfit.values().sum());
    println!(
        "{right} right, {} refused ({unlisted} unlisted), {wrong} wrong, {unfit} not fitting ({})",
        refused + unlisted,
        reasons.join("; ")
    );
    println!("{} passed, {} failed", right + refused, wrong + unlisted);
    Ok(ExitCode::from(u8::from(wrong + unlisted > 0)))
}

fn run(cases: &str, listed: &Listed) -> Result<Tally> {
    let mut tally = Tally::default();
    for (index, line) in cases.lines().enumerate() {
        let place = || format!("cases.jsonl line {}", index + 1);
        let case = serde_json::from_str(line).with_context(place)?;
        run_case(&case, listed, &mut tally).with_context(place)?;
    }
    Ok(tally)
}

fn run_case(given: &Value, listed: &Listed, tally: &mut Tally) -> Result<()> {
    match judge(given, listed)? {
        Verdict::Right => tally.right += 1,
        Verdict::Refused(entry) => *tally.refused.entry(entry.into()).or_default() += 1,
        Verdict::Unfit(reason) => *tally.unfit.entry(reason).or_default() += 1,
        Verdict::Unlisted(error) => {
            println!(
                "FAIL {}: the manual does not list this: {error}",
                given["note"]
            );
            tally.unlisted += 1;
        }
        Verdict::Wrong(disagreement) => {
            println!("FAIL {disagreement}");
            tally.wrong += 1;
        }
    }
    Ok(())
}

enum Verdict<'a> {
    Right,
    Wrong(String),
    /// With the manual's entry.
    Refused(&'a str),
    Unlisted(policy_rego::Error),
    /// With the reason.
    Unfit(&'static str),
}

fn judge<'a>(given: &Value, listed: &'a Listed) -> Result<Verdict<'a>> {
    let (policy, case) = match template::of(given) {
        Ok(fitting) => fitting,
        Err(reason) => return Ok(Verdict::Unfit(reason)),
    };
    let program = match policy.compile(&Options::default()) {
        Ok(program) => program,
        Err(error) => {
            return Ok(listed
                .entry_for(&error.message)
                .map_or(Verdict::Unlisted(error), Verdict::Refused));
        }
    };
    let arrange = |bindings| match given["sort_bindings"] == true {
        true => sorted(bindings),
        false => bindings,
    };
    let wants_error = given
        .get("want_error")
        .or(given.get("want_error_code"))
        .is_some();
    let disagreement = match given["want_result"].as_array() {
        _ if given["want_error_code"] == "eval_conflict_error" => {
            opa::disagreement(&program, &case, &[opa::CONFLICT.into()].into(), identity)
        }
        Some(results) if !wants_error => {
            let finding = |bindings: &Value| opa::finding("", &arrange(bindings.clone()));
            opa::disagreement(
                &program,
                &case,
                &results.iter().map(finding).collect(),
                arrange,
            )
        }
        // Gatekeeper does not make a builtin's error fatal, and the case does not say what happens then.
        _ => opa::compare(&policy, &[case])?.remove(0).disagreement,
    };
    Ok(disagreement.map_or(Verdict::Right, Verdict::Wrong))
}

/// Sorts each variable's array, for a case that writes a set in any order.
fn sorted(mut bindings: Value) -> Value {
    let values = bindings
        .as_object_mut()
        .into_iter()
        .flat_map(|all| all.values_mut());
    for items in values.filter_map(Value::as_array_mut) {
        items.sort_by_cached_key(|item| opa::finding("", item));
    }
    bindings
}

/// The entries in the manual's table of refusals, but for those that OPA or Gatekeeper refuses too.
struct Listed(Vec<String>);

impl Listed {
    /// How a refusal of something other than a builtin starts, and the manual's words for it.
    const PHRASES: [(&str, &str); 2] = [
        (
            "`with ",
            "`with` on a function, a package or part of a rule",
        ),
        ("the number ", "A number above about 1.8e308"),
    ];

    fn in_manual(manual: &str) -> Result<Self> {
        let section =
            (manual.split("\n## ")).find(|section| section.starts_with("Refused at load"));
        let mut entries = Vec::new();
        for row in section
            .context("the manual has no section \"Refused at load\"")?
            .lines()
        {
            match row.split('|').map(str::trim).collect::<Vec<_>>()[..] {
                [_, "Invalid Rego" | "Gatekeeper's rules", ..] => {}
                [_, _, detail, _] => {
                    entries.extend(detail.split(", ").chain([detail]).map(String::from))
                }
                _ => {}
            }
        }
        Ok(Self(entries))
    }

    fn entry_for(&self, refusal: &str) -> Option<&str> {
        let (subject, _) = refusal.split_once(" is not supported")?;
        let covers = |entry: &&str| match subject.strip_prefix("the builtin ") {
            Some(name) => match entry.trim_matches('`').strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => name == entry.trim_matches('`'),
            },
            None => (Self::PHRASES.iter())
                .any(|(start, phrase)| subject.starts_with(start) && phrase == entry),
        };
        self.0.iter().map(String::as_str).find(covers)
    }
}
