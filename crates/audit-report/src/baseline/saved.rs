//! The parts of a JSON report that a baseline needs.

use std::{collections::HashMap, sync::Arc};

use audit_core::{Object, Violation, Workload};
use flotilla_policy::{Enforcement, Gvk, ObjectRef, PolicyId};
use jiff::Timestamp;
use manifests::Origin;
use report_formats::Severity;
use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
#[serde(expecting = "a report")]
pub struct SavedReport {
    pub version: Option<u32>,
    pub complete: bool,
    #[serde(default)]
    pub filters: Vec<String>,
    pub violations: Vec<SavedViolation>,
    #[serde(default)]
    pub excepted: Vec<SavedViolation>,
    #[serde(default)]
    pub coverage: SavedCoverage,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a report's coverage")]
pub struct SavedCoverage {
    pub exceptions: Vec<SavedException>,
    /// A report lacks it if it is of a version that rendered nothing.
    pub rendered: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "an exception")]
pub struct SavedException {
    pub name: String,
    pub expires: Option<Timestamp>,
    pub expired: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a violation")]
pub struct SavedViolation {
    constraint: Arc<PolicyId>,
    object: SavedObject,
    owner: Option<Workload>,
    enforcement_action: String,
    #[serde(default)]
    enforcement_actions: Vec<String>,
    severity: Option<String>,
    message: String,
    #[serde(default)]
    policy_error: bool,
    file: Option<Arc<str>>,
    #[serde(default)]
    line: usize,
    rendered_from: Option<Arc<str>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct SavedObject {
    group: String,
    version: String,
    kind: String,
    namespace: String,
    name: String,
}

/// An error names the field that is wrong.
pub fn parse(text: &str) -> anyhow::Result<SavedReport> {
    let mut json = serde_json::Deserializer::from_str(text);
    let report = serde_path_to_error::deserialize(&mut json)?;
    json.end()?;
    Ok(report)
}

/// Whether the text is no JSON report at all, rather than a damaged one.
pub fn is_other_format(text: &str) -> bool {
    let fields = serde_json::from_str::<HashMap<String, IgnoredAny>>(text);
    !text.trim_start().starts_with('{') || fields.is_ok_and(|it| !it.contains_key("violations"))
}

impl SavedViolation {
    /// Its policy and that policy's severity, if it had one.
    pub fn severity(&self) -> Option<(Arc<PolicyId>, Severity)> {
        let severity = Severity::parse(self.severity.as_ref()?)?;
        Some((self.constraint.clone(), severity))
    }
}

impl From<SavedViolation> for Violation {
    fn from(saved: SavedViolation) -> Self {
        let SavedObject {
            group,
            version,
            kind,
            namespace,
            name,
        } = saved.object;
        let gvk = Gvk {
            group,
            version,
            kind,
        };
        let name = ObjectRef {
            gvk,
            namespace,
            name,
        };
        let line = saved.line;
        let origin = saved.file.map(|file| Origin::new(file, line));
        let origin = origin.map(|place| match &saved.rendered_from {
            Some(from) => manifests::rendered(&place, from, None, 0, Box::new(|_, _| None)),
            None => place,
        });
        Self {
            policy: saved.constraint,
            object: Arc::new(Object::named(name, origin, saved.owner)),
            message: saved.message,
            enforcement: Arc::new(Enforcement {
                action: saved.enforcement_action,
                scoped_actions: saved.enforcement_actions,
            }),
            details: "null".to_owned(),
            is_error: saved.policy_error,
            field: None,
        }
    }
}
