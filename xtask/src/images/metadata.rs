//! What cargo knows of the workspace and its dependencies.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::SHIPPED;

use crate::audit::{items, text};

pub struct Metadata(Value);

impl Metadata {
    pub fn read() -> Result<Self> {
        let output = testbed::cargo()
            .args(["metadata", "--format-version=1", "--filter-platform"])
            .arg(testbed::release_target())
            .output()
            .context("could not run cargo")?;
        ensure!(
            output.status.success(),
            "`cargo metadata` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(Self(serde_json::from_slice(&output.stdout)?))
    }

    pub fn member(&self, name: &str) -> Result<&Value> {
        self.packages()
            .find(|package| package["name"] == name && package["source"].is_null())
            .with_context(|| format!("the workspace has no package {name}"))
    }

    /// Other people's packages that a shipped binary depends on, other than to build or test it.
    pub fn linked(&self) -> Result<Vec<&Value>> {
        let mut pending = Vec::new();
        for name in SHIPPED {
            pending.push(text(&self.member(name)?["id"]));
        }
        let (nodes, mut seen) = (items(&self.0["resolve"]["nodes"]), BTreeSet::new());
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            let node = nodes.iter().find(|node| node["id"] == id);
            let node = node.with_context(|| format!("{id} is not resolved"))?;
            for dependency in items(&node["deps"]) {
                let kinds = items(&dependency["dep_kinds"]);
                if kinds.iter().any(|kind| kind["kind"].is_null()) {
                    pending.push(text(&dependency["pkg"]));
                }
            }
        }
        let linked = self.packages().filter(|p| seen.contains(text(&p["id"])));
        Ok(linked.filter(|p| p["source"].is_string()).collect())
    }

    fn packages(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["packages"]).iter()
    }
}
