//! Runs the conformance files of the CEL specification as templates. A case passes if it gives the
//! result that Kubernetes gives, or if it is refused for a reason that the manual lists.
//!
//! Usage: `cargo run -p policy-cel --example cel_spec -- CEL_SPEC_DIR docs/reference/cel.md`

mod case;
mod departures;
mod page;
mod textproto;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use policy_cel::{Params, Program, Review};
use serde_json::json;

use case::Case;
use departures::Departure;
use page::Page;
use textproto::Node;

const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Tally<'a> {
    right: usize,
    /// Those of the right cases for which Kubernetes departs from the specification.
    departing: usize,
    wrong: usize,
    /// The counts by reason.
    refused: BTreeMap<&'a str, usize>,
    not_applicable: BTreeMap<&'a str, usize>,
}

fn main() -> Result<ExitCode> {
    let args: Vec<PathBuf> = env::args_os().skip(1).map(Into::into).collect();
    let Ok([corpus, page]) = <[_; 2]>::try_from(args) else {
        bail!("usage: cel_spec CEL_SPEC_DIR docs/reference/cel.md");
    };
    // The parser recurses, and needs a large stack without optimisation.
    let thread = thread::Builder::new().stack_size(64 << 20);
    let outcome = thread.spawn(move || run(&corpus, &page))?.join();
    outcome.map_err(|_| anyhow!("the run panicked"))?
}

fn run(corpus: &Path, page: &Path) -> Result<ExitCode> {
    let page = read(page, Page::read)?;
    let mut departures = departures::all();
    for Departure { topic, .. } in &departures {
        let listed = page.topics.iter().any(|listed| listed == topic);
        ensure!(listed, "the manual has no row for {topic:?}");
    }

    let mut tally = Tally::default();
    for (file, suite) in suites(corpus)? {
        for section in suite.all("section") {
            for test in section.all("test") {
                let [section, name] = [section, test].map(|node| node.get("name")?.text());
                let id = format!("{file}/{}/{}", section?, name?);
                let departure = departures.extract_if(.., |row| row.case == id).next();
                if let Err(error) = run_case(test, departure, &page, &mut tally) {
                    println!("FAIL {id}: {error:#}");
                    tally.wrong += 1;
                }
            }
        }
    }
    for Departure { case, .. } in &departures {
        println!("FAIL {case}: the corpus has no such case");
    }

    let refused: usize = tally.refused.values().sum();
    for (reason, count) in &tally.refused {
        println!("{count:4} refused: {reason}");
    }
    let reasons = tally.not_applicable.iter();
    let reasons: Vec<_> = reasons.map(|(why, n)| format!("{n} {why}")).collect();
    println!(
        "{} right ({} where Kubernetes departs from the specification), {refused} refused, \
         {} wrong, {} not applicable ({})",
        tally.right,
        tally.departing,
        tally.wrong,
        tally.not_applicable.values().sum::<usize>(),
        reasons.join(", ")
    );
    let failed = tally.wrong + departures.len();
    println!("{} passed, {failed} failed", tally.right + refused);
    Ok(ExitCode::from(u8::from(failed > 0)))
}

fn read<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    let text = fs::read_to_string(path).map_err(Into::into);
    text.and_then(|text| parse(&text))
        .with_context(|| format!("could not read {}", path.display()))
}

/// The files of the corpus, by their names without the extension.
fn suites(corpus: &Path) -> Result<BTreeMap<String, Node>> {
    let mut suites = BTreeMap::new();
    let place = corpus.display();
    for entry in fs::read_dir(corpus).with_context(|| format!("could not list {place}"))? {
        let entry = entry?;
        if let Some(name) = entry
            .file_name()
            .to_string_lossy()
            .strip_suffix(".textproto")
        {
            suites.insert(name.to_owned(), read(&entry.path(), Node::parse)?);
        }
    }
    ensure!(!suites.is_empty(), "no textproto files in {place}");
    Ok(suites)
}

/// Counts a case that passes or does not apply, and returns an error for any other.
fn run_case<'a>(
    test: &Node,
    departure: Option<Departure>,
    page: &'a Page,
    tally: &mut Tally<'a>,
) -> Result<()> {
    if let Some(reason) = case::obstacle(test)? {
        *tally.not_applicable.entry(reason).or_default() += 1;
        return Ok(());
    }
    let mut case = Case::read(test)?;
    let departs = departure.is_some();
    if let Some(departure) = departure {
        case.expected = departure.result;
    }
    let expression = case.expression.escape_debug();
    let refused = judge(&case, page).with_context(|| expression.to_string())?;
    match refused {
        Some(_) if departs => bail!("{expression} is refused, but Kubernetes runs it"),
        Some(reason) if case.expected.is_some() => *tally.refused.entry(reason).or_default() += 1,
        // A listed compile error is right for a case that expects an error.
        _ => {
            tally.right += 1;
            tally.departing += usize::from(departs);
        }
    }
    Ok(())
}

/// The row of the manual under which the case is refused, or None if it runs as expected.
fn judge<'a>(case: &Case, page: &'a Page) -> Result<Option<&'a str>> {
    let Some(error) = refusal(&case.expression)? else {
        return check_result(case).map(|()| None);
    };
    let allowed_in_format = refusal(&in_format(&case.expression))?.is_none();
    let valid = case.checked && case.expected.is_some();
    let row = page.refusals.iter().find(|row| {
        error.contains(&row.cause)
            && row.allowed_in_format == allowed_in_format
            && !(row.is_mistake && valid)
    });
    let row = row.with_context(|| format!("the manual does not list this refusal: {error}"))?;
    // Objects do hold lists of mixed types, so the result matters although the literal is refused.
    if allowed_in_format && case.expected.is_some() {
        check_result(case)?;
    }
    Ok(Some(&row.name))
}

/// The compile error of an expression, if it has one.
fn refusal(expression: &str) -> Result<Option<String>> {
    let source = json!({"variables": [{"name": "result", "expression": expression}]});
    let program = Program::compile(&source, TIME_LIMIT)?;
    Ok(program.compile_errors().first().map(ToString::to_string))
}

fn in_format(expression: &str) -> String {
    format!("'%s'.format([dyn({expression}\n)])")
}

/// Evaluates a template whose one message holds what the probes print.
fn check_result(case: &Case) -> Result<()> {
    const PRINTED: &str = "printed:";
    let mut probes = Vec::new();
    if let Some(value) = &case.expected {
        value.probes("result", &mut probes);
    }
    let parts: Vec<_> = probes.iter().map(|probe| &*probe.expression).collect();
    let (expression, parts) = (&case.expression, parts.join(", "));
    let printing = format!("[dyn({expression}\n)].map(result, [{parts}].join(' '))[0]");
    let source = json!({
        "variables": [{"name": "text", "expression": in_format(&printing)}],
        "validations": [{
            "expression": "size(variables.text) < 0",
            "messageExpression": format!("'{PRINTED}' + variables.text"),
        }],
    });
    let program = Program::compile(&source, TIME_LIMIT)?;
    if let Some(error) = program.compile_errors().first() {
        bail!("the probes do not compile: {error}");
    }
    let outcome = program.evaluate(&Review::new(&json!({})), &Params::new(&json!({})));
    let ([message], None) = (&outcome.messages[..], &outcome.error) else {
        bail!("the evaluation ended with {outcome:?}");
    };
    if case.expected.is_none() {
        let failed = message.contains("fails to evaluate");
        ensure!(failed, "expected an error, but got a value");
        return Ok(());
    }
    let printed = message.strip_prefix(PRINTED).unwrap_or_default().split(' ');
    let printed: Vec<_> = printed.collect();
    let expected: Vec<_> = probes.iter().map(|probe| &*probe.expected).collect();
    ensure!(
        printed.len() == probes.len() && probes.iter().zip(printed).all(|(p, got)| p.accepts(got)),
        "expected {}, but got {message}",
        expected.join(" ")
    );
    Ok(())
}
