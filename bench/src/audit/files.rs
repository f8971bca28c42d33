//! Audits of a file or a folder, with no cluster.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use testbed::{Launch, Process, Scratch};
use xtask::audit::{Findings, items, text};
use xtask::cost::Cost;

use super::Measured;

/// Both programs exit with 1 when they find a `deny` violation.
const EXIT_CODES: &[i32] = &[0, 1];

pub struct Input {
    path: PathBuf,
    _folder: Scratch,
}

impl Input {
    pub fn new<'a>(documents: impl Iterator<Item = &'a Value>) -> Result<Self> {
        let folder = Scratch::new()?;
        let lines: String = documents.map(|document| format!("{document}\n")).collect();
        Ok(Self {
            path: folder.write("cluster.json", lines)?,
            _folder: folder,
        })
    }

    /// `path` lies in `folder`.
    pub fn at(path: PathBuf, folder: Scratch) -> Self {
        Self {
            path,
            _folder: folder,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub async fn check(&self, program: &Path, runs: usize) -> Result<Measured> {
        let (mut costs, mut report) = (Vec::new(), String::new());
        for _ in 0..runs {
            // gator judges no pod template without an ExpansionTemplate.
            let check = self.command(program, "check").arg("--pod-templates=false");
            let (cost, output) = Cost::of_command(check, EXIT_CODES).await?;
            costs.push(cost);
            report = output;
        }
        let report: Value = serde_json::from_str(&report)?;
        let fields = [
            "/constraint/kind",
            "/object/kind",
            "/object/namespace",
            "/object/name",
            "/message",
        ];
        Ok(Measured {
            cost: Cost::median(&costs),
            findings: findings(&report["violations"], fields),
        })
    }

    pub async fn gator_test(&self, gator: &Path) -> Result<Measured> {
        let (cost, output) = Cost::of_command(self.command(gator, "test"), EXIT_CODES).await?;
        let fields = [
            "/constraint/kind",
            "/violatingObject/kind",
            "/violatingObject/metadata/namespace",
            "/violatingObject/metadata/name",
            "/msg",
        ];
        Ok(Measured {
            cost,
            findings: findings(&serde_json::from_str(&output)?, fields),
        })
    }

    fn command(&self, program: &Path, subcommand: &str) -> Launch {
        Process::command(program)
            .args([subcommand, "-o", "json", "-f"])
            .arg(&self.path)
    }
}

fn findings(violations: &Value, fields: [&str; 5]) -> Findings {
    let finding = |violation: &Value| {
        fields.map(|field| violation.pointer(field).map_or("", text).to_owned())
    };
    items(violations).iter().map(finding).collect()
}
