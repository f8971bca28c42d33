//! Leaves out the ReplicaSets that their owner has scaled to zero and keeps for a rollback.
//!
//! They run nothing, and go on showing faults that their owner no longer has. One in a file
//! is always audited, as a pull request could otherwise excuse it.

use std::collections::BTreeSet;

use audit_core::{Plan, Role, Update};
use flotilla_policy::{Gvk, ObjectRef};
use serde::Deserialize;

pub struct OldReplicaSets {
    /// `None` if none is left out.
    kind: Option<Gvk>,
    /// Those that were left out. A list may show an object twice.
    pub seen: BTreeSet<ObjectRef>,
}

#[derive(Deserialize)]
struct ReplicaSet {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    owner_references: Vec<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    #[serde(default)]
    controller: bool,
}

#[derive(Deserialize)]
struct Spec {
    replicas: u32,
}

impl OldReplicaSets {
    pub fn new(plan: &Plan, is_on: bool) -> Self {
        let kind = Gvk::new("apps/v1", "ReplicaSet");
        let is_audited = plan.kinds.get(&kind).is_some_and(|it| it.is_audited);
        Self {
            kind: (is_on && is_audited).then_some(kind),
            seen: BTreeSet::new(),
        }
    }

    /// Whether objects of this kind may be left out, which only their `spec` tells.
    pub fn may_be(&self, gvk: &Gvk) -> bool {
        self.kind.as_ref() == Some(gvk)
    }

    /// Keeps those of a page for the inventory alone.
    pub fn leave_out(&mut self, gvk: &Gvk, update: &mut Update) {
        let (Update::Listed(page), true) = (update, self.may_be(gvk)) else {
            return;
        };
        for raw in page
            .iter_mut()
            .filter(|it| it.origin.is_none() && it.role == Role::Any)
        {
            if let Ok(ReplicaSet { metadata, spec }) = serde_json::from_slice(&raw.json)
                && spec.replicas == 0
                && metadata.owner_references.iter().any(|it| it.controller)
            {
                raw.role = Role::Context;
                self.seen.insert(ObjectRef {
                    gvk: gvk.clone(),
                    namespace: metadata.namespace,
                    name: metadata.name,
                });
            }
        }
    }
}
