//! The files in `scenarios/`.
//!
//! In them, `RUN` stands for the run's name, which is that of its namespace and its driver, and
//! `LIFE` for a name that is new each time that the steps are played.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Program;
use super::leaks::Kind;

/// What differs between any two runs, and what is shown in its place.
static MASKS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        ("run[0-9]{5}", "RUN"),
        ("life[0-9]{5}", "LIFE"),
        ("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID"),
        ("[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z", "TIME"),
        (r"127\.0\.0\.1:[0-9]+", "HOST"),
        (r"\?[0-9A-Za-z=&%_-]*X-Amz-[0-9A-Za-z=&%_-]*", "?SIGNED"),
        // The reports of a constraint.
        (r"-LIFE-[0-9a-f]{8}(?-u:\b)", "-LIFE-HASH"),
        // The Scans of a schedule, and the Jobs of a Scan.
        ("(LIFE|-80-[0-9a-f]{8})-[0-9]{10}", "$1-SLOT"),
        (
            r"(-LIFE(?:-SLOT)?)-[b-df-hj-np-tv-z2-9]{5}(?-u:\b)",
            "$1-HASH",
        ),
    ]
    .into_iter()
    .map(|(pattern, mask)| (Regex::new(pattern).expect("a fixed pattern"), mask))
    .collect()
});

/// Replaces what differs between any two runs.
pub(super) fn masked(text: &str) -> String {
    // Most texts have no digit, and patterns are slow in a build without optimisation.
    if !text.bytes().any(|byte| byte.is_ascii_digit()) {
        return text.to_owned();
    }
    MASKS.iter().fold(text.to_owned(), |text, (pattern, mask)| {
        pattern.replace_all(&text, *mask).into_owned()
    })
}

/// The life of a few objects: how they are created, changed and deleted.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Scenario {
    /// The stem of its file's name.
    #[serde(skip)]
    pub name: String,
    /// What runs, with flags beyond the usual.
    pub(super) programs: BTreeMap<Program, Vec<String>>,
    /// Those of the programs that meet no fault.
    #[serde(default)]
    pub(super) bystanders: Vec<Program>,
    /// Whether the soak plays it.
    #[serde(default)]
    pub(super) soak: bool,
    /// A kind of secret that a whole life must have issued, or the search for leaks was idle.
    pub(super) issues: Kind,
    /// Resources whose lists meet the faults too.
    #[serde(default)]
    pub(super) faulted_lists: Vec<String>,
    /// A pattern for the names of the writes that meet faults. By default all do.
    #[serde(default)]
    pub(super) faulted_writes: String,
    /// The query parameter and selector that hide other runs' objects from lists and watches, by a
    /// part of their path. `$` stands for its end.
    #[serde(default)]
    pub(super) selectors: BTreeMap<String, (String, String)>,
    /// The collections that make up the state.
    pub(super) compare: Vec<String>,
    /// Fields whose values rightly differ between runs.
    #[serde(default)]
    pub(super) varying: Vec<String>,
    /// Done before the programs start.
    #[serde(default)]
    pub(super) setup: Vec<Action>,
    pub(super) steps: Vec<Step>,
    /// Done after they have stopped.
    #[serde(default)]
    pub(super) teardown: Vec<Action>,
}

/// What a user does, and what must come of it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub name: String,
    #[serde(rename = "do")]
    pub actions: Vec<Action>,
    /// Parts of lines that the state must have or, after `!`, must not.
    pub expect: Vec<String>,
    /// A resource that the programs may not read during this step.
    pub forbid: Option<String>,
}

/// A request as the administrator.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Action {
    /// `METHOD /path`. A `PATCH` is a merge patch.
    pub send: String,
    #[serde(default)]
    pub body: Value,
}

impl Scenario {
    /// Whether it runs cosi-driver.
    pub fn has_driver(&self) -> bool {
        self.programs.contains_key(&Program::CosiDriver)
    }

    /// All of them, by name.
    pub fn all() -> Result<Vec<Arc<Self>>> {
        let folder = crate::workspace_root().join("tests/src/faults/scenarios");
        let mut all = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let mut scenario: Self = serde_saphyr::from_str(&fs::read_to_string(&path)?)
                .with_context(|| format!("could not read {}", path.display()))?;
            scenario.name = path.file_stem().unwrap_or_default().display().to_string();
            all.push(Arc::new(scenario));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }
}
