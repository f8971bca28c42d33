//! What a tool puts into a log.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use super::location::Location;
use crate::Severity;

/// One run of a tool.
pub struct Run {
    /// The tool's name, by which code scanning keeps its alerts apart from others.
    pub tool: &'static str,
    /// When the run ended.
    pub time: Timestamp,
    /// The tool's exit code.
    pub exit_code: u8,
    /// The rules that the findings name.
    pub rules: Vec<Rule>,
    /// What the run found.
    pub findings: Vec<Finding>,
    /// What the run could not look at. Each becomes a notification and an alert.
    pub gaps: Vec<Gap>,
    /// Each warning's text, after the name of its kind if it has one.
    pub warnings: Vec<(Option<&'static str>, String)>,
    /// Further facts about the run.
    pub properties: Map<String, Value>,
}

/// What a finding breaks. Every text but the `id` may be empty.
#[derive(Default)]
pub struct Rule {
    /// It must stay the same from run to run.
    pub id: String,
    /// A short name.
    pub name: String,
    /// One line.
    pub title: String,
    /// What the rule is for.
    pub description: String,
    /// How to fix a finding.
    pub remediation: String,
    /// The rule's severity.
    pub severity: Option<Severity>,
    /// It also becomes a tag.
    pub category: String,
}

/// SARIF's levels, from the least to the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Level {
    Note,
    Warning,
    Error,
}

/// One result.
pub struct Finding {
    /// The `id` of its rule.
    pub rule: String,
    /// Its level.
    pub level: Level,
    /// Plain text.
    pub message: String,
    /// Where it is.
    pub location: Location,
    /// The short and the full name of the resource that it is about.
    pub resource: Option<[String; 2]>,
    /// A text that is equal for the same finding in another run. The log has only its hash.
    pub identity: String,
    /// Whether the baseline lacks it. `None` without a baseline.
    pub is_new: Option<bool>,
    /// Why it is accepted, if it is.
    pub suppression: Option<Suppression>,
    /// An object with further facts, or null.
    pub properties: Value,
}

/// The decision to accept a finding.
pub struct Suppression {
    /// The reason.
    pub justification: String,
    /// An object with further facts.
    pub properties: Value,
}

/// Something that a run could not look at.
pub struct Gap {
    /// The name of its kind.
    pub reason: String,
    /// Plain text.
    pub message: String,
    /// What was not looked at.
    pub location: Location,
}
