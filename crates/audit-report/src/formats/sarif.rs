//! The report as SARIF 2.1.0, for code scanning.

use std::{
    env,
    io::{self, Write},
    path::Path,
};

use audit_core::Violation;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use flotilla_policy::Rating;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{
    Serialize, Serializer,
    ser::{Error, SerializeSeq},
};
use serde_json::{Value, json, value::to_raw_value};
use sha2::{Digest, Sha256};

use crate::{
    identity::Identity,
    report::{Report, State},
};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
struct Run<'a> {
    tool: Value,
    invocations: [Value; 1],
    results: Results<'a>,
    properties: Value,
}

/// Writes each result on one line, and holds only one in memory.
struct Results<'a>(&'a Report);

impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let folder = env::current_dir().unwrap_or_default();
        let mut results = serializer.serialize_seq(None)?;
        let found = self.0.found().map(|(violation, state)| {
            let mut result = result(violation, state, &folder);
            // SARIF wants this field on every result of a run, or on none.
            if !self.0.excepted.is_empty() {
                result["suppressions"] = json!([]);
            }
            result
        });
        let excepted = self.0.excepted_with_states().map(|(covered, state)| {
            let (mut result, exception) = (result(&covered.violation, state, &folder), &covered.exception);
            result["suppressions"] = json!([{"kind": "external", "status": "accepted", "justification": exception.reason, "properties": {"exception": exception}}]);
            result
        });
        for result in found.chain(excepted) {
            let line = to_raw_value(&result);
            results.serialize_element(&line.map_err(S::Error::custom)?)?;
        }
        results.end()
    }
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let rules = report.constraints().map(|(id, _)| {
        let mut rule = json!({"id": id.to_string(), "name": id.name, "shortDescription": {"text": format!("Violates the constraint {id}")}});
        if *report.rating(id) != Rating::default() {
            rule["properties"] = json!(report.rating(id));
        }
        rule
    });
    let coverage = &report.coverage;
    let gaps = coverage.gaps.iter().map(|gap| {
        json!({"level": "error", "descriptor": {"id": gap.reason}, "message": message(&format!("The audit is incomplete: {gap}"))})
    });
    let warnings = coverage.warnings.iter();
    let warnings = warnings
        .map(|warning| json!({"level": "warning", "message": message(&warning.to_string())}));
    let not_audited = coverage.not_audited.iter().map(|policy| {
        json!({"level": "warning", "descriptor": {"id": "NotAudited"}, "message": message(&format!("Not audited: {policy}"))})
    });
    let mut properties = json!({"complete": coverage.is_complete()});
    // Code scanning opens an alert for every result, so what is gone is only counted.
    if report.baseline().is_some() {
        for state in [State::New, State::Unchanged, State::Fixed, State::Unchecked] {
            properties["baseline"][state.name()] = report.in_state(state).count().into();
        }
    }
    let run = Run {
        tool: json!({"driver": {"name": "audit-manager", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}}),
        invocations: [json!({
            "executionSuccessful": coverage.is_complete(),
            "exitCode": report.exit_code(),
            "toolExecutionNotifications": gaps.chain(not_audited).chain(warnings).collect::<Value>(),
        })],
        results: Results(report),
        properties,
    };
    let log = Log {
        schema: SCHEMA,
        version: "2.1.0",
        runs: [run],
    };
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn result(violation: &Violation, state: Option<State>, folder: &Path) -> Value {
    let object = &violation.object;
    let mut location = json!({"logicalLocations": [{"kind": "resource", "name": object.name(), "fullyQualifiedName": object.to_string()}]});
    if let Some(origin) = object.origin().filter(|origin| origin.is_on_disk()) {
        location["physicalLocation"] = json!({
            "artifactLocation": {"uri": uri(Path::new(&*origin.file), folder)},
            "region": {"startLine": origin.line.max(1)},
        });
    }
    let level = if violation.enforcement.has_action("deny") {
        "error"
    } else if violation.enforcement.has_action("warn") {
        "warning"
    } else {
        "note"
    };
    let identity = Identity::of(violation);
    let identity = json!([identity.policy, identity.object, identity.message]).to_string();
    let mut result = json!({
        "ruleId": violation.policy.to_string(),
        "level": level,
        "message": message(&format!("{object}: {}", violation.message)),
        "locations": [location],
        "partialFingerprints": {"violation/v1": BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(identity))},
    });
    if violation.is_error {
        result["message"] = message(&format!("{object}: policy error: {}", violation.message));
        result["properties"] = json!({"policyError": true});
    }
    if let Some(state) = state {
        result["baselineState"] = state.name().into();
    }
    result
}

/// Even in SARIF's plain text, `{0}` is a placeholder and `[text](target)` a link.
fn message(text: &str) -> Value {
    let mut text = text.replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        text = text
            .replace('\\', r"\\")
            .replace('[', r"\[")
            .replace(']', r"\]");
    }
    json!({"text": text})
}

/// Relative to `folder` if it is in there, as code scanning wants paths from the repository's root.
fn uri(file: &Path, folder: &Path) -> String {
    let path = file
        .strip_prefix(folder)
        .or_else(|_| file.strip_prefix("."))
        .unwrap_or(file);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!(
        "{scheme}{}",
        utf8_percent_encode(&path.to_string_lossy(), ESCAPED_IN_PATHS)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_becomes_a_uri() {
        let cases = [
            ("./apps/web.yaml", "apps/web.yaml"),
            ("/repo/apps/a b#é:.yaml", "apps/a%20b%23%C3%A9%3A.yaml"),
            ("/repository/web.yaml", "file:///repository/web.yaml"),
        ];
        for (file, expected) in cases {
            assert_eq!(uri(Path::new(file), Path::new("/repo")), expected);
        }
    }

    #[test]
    fn a_message_holds_no_link_or_placeholder() {
        assert_eq!(message("ports[0]")["text"], "ports[0]");
        assert_eq!(message("{0} [a](b)")["text"], r"{{0}} \[a\](b)");
    }
}
