//! What the Config and the SyncSets say about an audit.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    Gvk, LoadError,
    error::{or_default, read},
    glob::Glob,
};

/// The excluded namespaces and the synced kinds.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    audit_exclusions: Vec<Glob>,
    sync_exclusions: Vec<Glob>,
    synced: BTreeSet<Gvk>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exclusion {
    #[serde(deserialize_with = "or_default")]
    excluded_namespaces: Vec<Glob>,
    #[serde(deserialize_with = "or_default")]
    processes: Vec<String>,
}

impl Settings {
    /// The patterns by which namespaces are excluded from the audit.
    pub fn excluded_namespaces(&self) -> impl Iterator<Item = &str> {
        self.audit_exclusions.iter().map(Glob::as_str)
    }

    /// Adds a Config's exclusions and synced kinds.
    pub fn add_config(&mut self, config: &Value) -> Result<(), LoadError> {
        let exclusions: Vec<Exclusion> = read(config, "spec.match")?;
        self.synced
            .extend(read::<Vec<Gvk>>(config, "spec.sync.syncOnly")?);
        for Exclusion {
            excluded_namespaces,
            processes,
        } in exclusions
        {
            for (process, globs) in [
                ("audit", &mut self.audit_exclusions),
                ("sync", &mut self.sync_exclusions),
            ] {
                if processes
                    .iter()
                    .any(|named| named == process || named == "*")
                {
                    globs.extend(excluded_namespaces.iter().cloned());
                }
            }
        }
        Ok(())
    }

    /// Adds a SyncSet's kinds.
    pub fn add_sync_set(&mut self, sync_set: &Value) -> Result<(), LoadError> {
        self.synced.extend(read::<Vec<Gvk>>(sync_set, "spec.gvks")?);
        Ok(())
    }

    /// The kinds that make up `data.inventory`.
    pub fn synced_kinds(&self) -> &BTreeSet<Gvk> {
        &self.synced
    }

    /// Whether both leave the same objects out of the audit, and out of the inventory.
    pub fn has_same_exclusions(&self, other: &Self) -> bool {
        self.audit_exclusions == other.audit_exclusions
            && self.sync_exclusions == other.sync_exclusions
    }

    /// Whether the audit skips this object.
    pub fn excludes_from_audit(&self, gvk: &Gvk, namespace: &str, name: &str) -> bool {
        excludes(&self.audit_exclusions, gvk, namespace, name)
    }

    /// Whether this object stays out of the inventory.
    pub fn excludes_from_sync(&self, gvk: &Gvk, namespace: &str, name: &str) -> bool {
        excludes(&self.sync_exclusions, gvk, namespace, name)
    }
}

fn excludes(globs: &[Glob], gvk: &Gvk, namespace: &str, name: &str) -> bool {
    let namespace = if gvk.is_namespace() { name } else { namespace };
    globs.iter().any(|glob| glob.matches(namespace))
}
