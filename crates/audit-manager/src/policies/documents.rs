//! Policy documents, sorted by what they are and not yet checked.

use std::collections::BTreeMap;

use policy_engine::{CONSTRAINT_GROUP, Gvk, ObjectRef};
use serde_json::Value;

use super::ConstraintId;
use crate::{
    coverage::{Gap, Reason, Warning},
    manifests::Origin,
};

#[derive(Debug, Clone)]
pub struct Document {
    pub value: Value,
    /// `None` for one from the cluster.
    pub origin: Option<Origin>,
}

impl Document {
    pub fn gap(&self, reason: Reason, message: impl ToString) -> Gap {
        let ObjectRef { gvk, name, .. } = ObjectRef::of(&self.value);
        Gap {
            source: self.origin.as_ref().map(ToString::to_string),
            ..Gap::new(reason, format!("{}/{name}", gvk.kind), message)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Template,
    Constraint,
    Config,
    SyncSet,
    Expansion,
}

impl Role {
    pub fn of(gvk: &Gvk) -> Option<Self> {
        match (gvk.group.as_str(), gvk.kind.as_str()) {
            ("templates.gatekeeper.sh", "ConstraintTemplate") => Some(Self::Template),
            (CONSTRAINT_GROUP, _) => Some(Self::Constraint),
            ("config.gatekeeper.sh", "Config") => Some(Self::Config),
            ("syncset.gatekeeper.sh", "SyncSet") => Some(Self::SyncSet),
            ("expansion.gatekeeper.sh", "ExpansionTemplate") => Some(Self::Expansion),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Documents {
    /// By name, in lower case.
    pub templates: BTreeMap<String, Document>,
    pub constraints: BTreeMap<ConstraintId, Document>,
    pub config: Option<Document>,
    pub sync_sets: BTreeMap<String, Document>,
    pub expansions: BTreeMap<String, Document>,
    /// Templates, Config, SyncSets or ExpansionTemplates that could not be listed. No audit can run.
    pub blockers: Vec<Gap>,
    /// Other policies that are not here. The rest can run.
    pub missed: Vec<Gap>,
    pub warnings: Vec<Warning>,
}

impl Documents {
    /// Adds a document in place of any of the same name. `namespace` is where the Config must be.
    pub fn add(&mut self, role: Role, document: Document, namespace: &str) {
        let object = ObjectRef::of(&document.value);
        let (source, spec) = (document.origin.clone(), document.value["spec"].clone());
        let replaced = match role {
            Role::Template => self.templates.insert(object.name.to_lowercase(), document),
            Role::Constraint => self.constraints.insert(
                ConstraintId {
                    kind: object.gvk.kind.clone(),
                    name: object.name.clone(),
                },
                document,
            ),
            Role::SyncSet => self.sync_sets.insert(object.name.clone(), document),
            Role::Expansion => self.expansions.insert(object.name.clone(), document),
            Role::Config
                if object.name == "config"
                    && ["", namespace].contains(&object.namespace.as_str()) =>
            {
                self.config.replace(document)
            }
            Role::Config => {
                self.warnings.push(Warning::general(format!(
                    "{object} is ignored: only the Config {namespace}/config counts"
                )));
                None
            }
        };
        // Replacing the cluster's is what files are for. Two files that disagree are a mistake.
        if let (Some(replaced), Some(source)) = (replaced, source)
            && replaced.origin.is_some()
            && replaced.value["spec"] != spec
        {
            let gap = replaced.gap(
                Reason::DuplicatePolicy,
                format!("it is not used, as a different one at {source} has the same name"),
            );
            match role {
                Role::Template | Role::Constraint => self.missed.push(gap),
                _ => self.warnings.push(Warning::general(gap.to_string())),
            }
        }
    }
}
