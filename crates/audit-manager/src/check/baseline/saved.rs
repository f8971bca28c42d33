//! Reads a report that `-o json` wrote, in this release or an earlier one.

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use policy_engine::{Gvk, ObjectRef};
use serde::Deserialize;

use super::Baseline;
use crate::{
    check::{report::Row, workload::Workload},
    manifests::{self, Origin},
    policies::ConstraintId,
};

#[derive(Deserialize)]
#[serde(expecting = "a report")]
struct Document {
    /// The first release wrote none, and no owners.
    version: Option<u32>,
    complete: bool,
    violations: Vec<Violation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Violation {
    constraint: Constraint,
    object: Object,
    owner: Option<Workload>,
    enforcement_action: String,
    #[serde(default)]
    enforcement_actions: Vec<String>,
    message: String,
    file: Option<Arc<str>>,
    #[serde(default)]
    line: usize,
}

#[derive(Deserialize)]
struct Constraint {
    kind: String,
    name: String,
}

#[derive(Deserialize)]
struct Object {
    group: String,
    version: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Baseline {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let file = manifests::name_of(path);
        let text = manifests::read_text(path).context("--baseline")?;
        ensure!(
            !text.trim().is_empty(),
            "--baseline: {file} is empty; note that `> FILE` empties a file before it is read"
        );
        let document = parse(&text)
            .with_context(|| format!("--baseline: {file} is not a report from `check -o json`"))?;
        Ok(Self {
            file,
            is_complete: document.complete,
            has_owners: document.version.is_some(),
            rows: document.violations.into_iter().map(Row::from).collect(),
        })
    }
}

fn parse(text: &str) -> anyhow::Result<Document> {
    let mut json = serde_json::Deserializer::from_str(text);
    let document = serde_path_to_error::deserialize(&mut json)?;
    json.end()?;
    Ok(document)
}

impl From<Violation> for Row {
    fn from(saved: Violation) -> Self {
        let Object {
            group,
            version,
            kind,
            namespace,
            name,
        } = saved.object;
        Self {
            constraint: ConstraintId {
                kind: saved.constraint.kind,
                name: saved.constraint.name,
            },
            object: ObjectRef {
                gvk: Gvk {
                    group,
                    version,
                    kind,
                },
                namespace,
                name,
            },
            message: saved.message,
            origin: saved.file.map(|file| Origin {
                file,
                line: saved.line,
            }),
            owner: saved.owner,
            enforcement_action: saved.enforcement_action,
            scoped_actions: saved.enforcement_actions,
            state: None,
        }
    }
}
