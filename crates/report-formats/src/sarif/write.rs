//! Writes a run as a log.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    env,
    io::{self, Write},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use flotilla_text::one_line;
use serde::Serialize;
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};
use sha2::{Digest, Sha256};

use super::{
    location::{Location, Repository},
    model::{Finding, Gap, Level, Rule, Run},
};
use crate::Severity;

/// GitHub refuses a run with more results, or with more rules.
pub const MOST_RESULTS: usize = 25_000;
/// GitHub's limits on a rule's texts, less one character for the mark of a cut.
const NAME_LENGTH: usize = 254;
const DESCRIPTION_LENGTH: usize = 999;
/// The rule of the results that stand for gaps.
const INCOMPLETE: &str = "incomplete";
const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

#[derive(Serialize)]
struct Log {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [LoggedRun; 1],
}

#[derive(Serialize)]
struct LoggedRun {
    tool: Value,
    invocations: [Value; 1],
    /// As raw JSON, each takes one line.
    results: Vec<Box<RawValue>>,
    properties: Map<String, Value>,
}

/// Writes the log, with paths relative to the current folder. It returns how many findings were
/// left out to stay within [`MOST_RESULTS`], which the log says too.
pub fn write(out: &mut impl Write, mut run: Run) -> io::Result<usize> {
    run.properties
        .insert("complete".to_owned(), run.gaps.is_empty().into());
    let left_out = keep_most_important(&mut run);
    let gaps = run.gaps.iter().map(|gap| {
        json!({"level": "error", "descriptor": {"id": gap.reason}, "message": message(&gap.message)})
    });
    let warnings = run.warnings.iter().map(|(kind, text)| {
        let mut warning = json!({"level": "warning", "message": message(text)});
        if let Some(kind) = kind {
            warning["descriptor"] = json!({"id": kind});
        }
        warning
    });
    let invocation = json!({
        // GitHub drops every result of an unsuccessful run, so gaps are results instead.
        "executionSuccessful": true,
        "exitCode": run.exit_code,
        "endTimeUtc": run.time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        "toolExecutionNotifications": gaps.chain(warnings).collect::<Value>(),
    });
    if !run.gaps.is_empty() {
        run.rules.push(rule_of_gaps());
    }
    let has_suppressions = run.findings.iter().any(|it| it.suppression.is_some());
    let has_baseline = run.findings.iter().any(|it| it.is_new.is_some());
    let gaps = run.gaps.into_iter().map(|it| finding_of(it, has_baseline));
    let mut repository = Repository::at(env::current_dir().unwrap_or_default());
    let results = run.findings.into_iter().chain(gaps).take(MOST_RESULTS);
    let results = results.map(|it| to_raw_value(&result(it, has_suppressions, &mut repository)));
    let rules = run.rules.iter().map(descriptor).collect::<Value>();
    let log = Log {
        schema: SCHEMA,
        version: "2.1.0",
        runs: [LoggedRun {
            tool: json!({"driver": {"name": run.tool, "version": env!("CARGO_PKG_VERSION"), "rules": rules}}),
            invocations: [invocation],
            results: results.collect::<Result<_, _>>()?,
            properties: run.properties,
        }],
    };
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)?;
    Ok(left_out)
}

/// Drops the findings that do not fit, and adds a gap that counts them. The rest keep their order.
fn keep_most_important(run: &mut Run) -> usize {
    let total = run.findings.len();
    if total + run.gaps.len() > MOST_RESULTS {
        let severities: HashMap<_, _> = run.rules.iter().map(|it| (&it.id, it.severity)).collect();
        let mut numbered = Vec::from_iter(run.findings.drain(..).enumerate());
        numbered.sort_by_cached_key(|(_, it)| {
            let severity = severities.get(&it.rule).copied();
            Reverse((it.suppression.is_none(), it.is_new, it.level, severity))
        });
        numbered.truncate(MOST_RESULTS.saturating_sub(run.gaps.len() + 1));
        numbered.sort_by_key(|(number, _)| *number);
        run.findings.extend(numbered.into_iter().map(|(_, it)| it));
    }
    let left_out = total - run.findings.len();
    if left_out > 0 {
        run.properties.insert("leftOut".to_owned(), left_out.into());
        let message = format!(
            "The {left_out} least important of {total} results are left out, \
             as code scanning takes at most {MOST_RESULTS}."
        );
        let gap = Gap {
            reason: "TooManyResults".to_owned(),
            message,
            location: Location::Other(run.tool.to_owned()),
        };
        run.gaps.insert(0, gap);
    }
    if run.rules.len() >= MOST_RESULTS {
        let used: HashSet<_> = run.findings.iter().map(|it| &it.rule).collect();
        run.rules.retain(|rule| used.contains(&rule.id));
    }
    left_out
}

fn rule_of_gaps() -> Rule {
    Rule {
        id: INCOMPLETE.to_owned(),
        title: "The results are incomplete".to_owned(),
        description: "Something was not checked, so it may have faults that no alert shows."
            .to_owned(),
        remediation: "Remove the cause that the message names, and run the check again.".to_owned(),
        ..Rule::default()
    }
}

fn finding_of(gap: Gap, has_baseline: bool) -> Finding {
    Finding {
        rule: INCOMPLETE.to_owned(),
        level: Level::Error,
        identity: gap.message.clone(),
        message: gap.message,
        location: gap.location,
        resource: None,
        is_new: has_baseline.then_some(true),
        suppression: None,
        properties: json!({"reason": gap.reason}),
    }
}

/// GitHub wants each of a rule's three texts, so an empty one is replaced by a shorter one.
fn descriptor(rule: &Rule) -> Value {
    fn or<'a>(text: &'a str, other: &'a str) -> &'a str {
        if text.trim().is_empty() { other } else { text }
    }
    let title = or(&rule.title, &rule.id);
    let description = or(&rule.description, title);
    let help = format!("{description}\n\n{}", rule.remediation);
    let mut descriptor = json!({
        "id": rule.id,
        "name": one_line(or(&rule.name, &rule.id), NAME_LENGTH),
        "shortDescription": description_of(title),
        "fullDescription": description_of(description),
        "help": message(help.trim_end()),
    });
    if let Some(severity) = rule.severity {
        descriptor["properties"]["severity"] = severity.name().into();
    }
    if let Some(score) = rule.severity.and_then(score) {
        descriptor["properties"]["security-severity"] = score.into();
    }
    if !rule.category.is_empty() {
        descriptor["properties"]["category"] = rule.category.as_str().into();
        descriptor["properties"]["tags"] = json!([one_line(&rule.category, NAME_LENGTH)]);
    }
    descriptor
}

/// A score that GitHub shows as this severity. It has no severity below `low`.
fn score(severity: Severity) -> Option<&'static str> {
    match severity {
        Severity::Info => None,
        Severity::Low => Some("2.0"),
        Severity::Medium => Some("5.5"),
        Severity::High => Some("8.0"),
        Severity::Critical => Some("9.5"),
    }
}

fn result(finding: Finding, has_suppressions: bool, repository: &mut Repository) -> Value {
    let mut location = json!({"physicalLocation": repository.physical_location(&finding.location)});
    if let Some([name, full_name]) = finding.resource {
        location["logicalLocations"] =
            json!([{"kind": "resource", "name": name, "fullyQualifiedName": full_name}]);
    }
    let identity = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(finding.identity));
    let line_hash = repository.line_hash(&finding.location);
    let mut result = json!({
        "ruleId": finding.rule,
        "level": finding.level,
        "message": message(&finding.message),
        "locations": [location],
        "partialFingerprints": {
            // GitHub reads no other fingerprint, so a result without a line has its identity here.
            "primaryLocationLineHash": line_hash.as_ref().unwrap_or(&identity),
            "violation/v1": identity,
        },
    });
    if let Some(is_new) = finding.is_new {
        result["baselineState"] = if is_new { "new" } else { "unchanged" }.into();
    }
    // SARIF wants this field on every result of a run, or on none.
    if has_suppressions {
        let suppressions = finding.suppression.into_iter().map(|it| {
            json!({"kind": "external", "status": "accepted", "justification": it.justification, "properties": it.properties})
        });
        result["suppressions"] = suppressions.collect();
    }
    if !finding.properties.is_null() {
        result["properties"] = finding.properties;
    }
    result
}

fn message(text: &str) -> Value {
    json!({"text": escape(text)})
}

fn description_of(text: &str) -> Value {
    json!({"text": one_line(&escape(text), DESCRIPTION_LENGTH)})
}

/// Even in SARIF's plain text, `{0}` is a placeholder and `[text](target)` a link.
fn escape(text: &str) -> String {
    let text = text.replace('{', "{{").replace('}', "}}");
    if !text.contains("](") {
        return text;
    }
    let text = text.replace('\\', r"\\");
    text.replace('[', r"\[").replace(']', r"\]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_holds_no_link_or_placeholder() {
        assert_eq!(escape("ports[0]"), "ports[0]");
        assert_eq!(escape("{0} [a](b)"), r"{{0}} \[a\](b)");
    }

    #[test]
    fn a_rule_has_every_text_within_githubs_limits() {
        let rule = descriptor(&Rule {
            id: "a".repeat(2000),
            ..Rule::default()
        });
        let length = |text: &Value| text.as_str().unwrap().chars().count();
        assert_eq!(length(&rule["name"]), 255);
        let texts = ["shortDescription", "fullDescription", "help"];
        assert_eq!(
            texts.map(|it| length(&rule[it]["text"])),
            [1000, 1000, 2000]
        );
    }

    #[test]
    fn past_the_limit_the_least_important_findings_go() {
        let finding = |level| Finding {
            rule: "r".to_owned(),
            level,
            message: String::new(),
            location: Location::Other(String::new()),
            resource: None,
            identity: String::new(),
            is_new: None,
            suppression: None,
            properties: Value::Null,
        };
        for (notes, left_out) in [(MOST_RESULTS - 1, 0), (MOST_RESULTS, 2)] {
            let levels = (0..notes).map(|_| Level::Note).chain([Level::Error]);
            let mut run = Run {
                tool: "tool",
                time: jiff::Timestamp::UNIX_EPOCH,
                exit_code: 0,
                rules: Vec::new(),
                findings: levels.map(finding).collect(),
                gaps: Vec::new(),
                warnings: Vec::new(),
                properties: Map::new(),
            };
            assert_eq!(keep_most_important(&mut run), left_out);
            assert_eq!(run.findings.len() + run.gaps.len(), MOST_RESULTS);
            assert!(run.findings.last().unwrap().level == Level::Error);
        }
    }
}
