//! All that an audit knows of a policy: what it matches, what it reads, and its verdict.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    identity::Gvk, inventory::Inventory, reads::Reads, subject::Subject, verdict::Verdict,
};

/// A policy from any source, ready to be evaluated.
pub trait Policy: Send + Sync {
    /// The name that reports give it.
    fn id(&self) -> &Arc<PolicyId>;

    /// Whether it can match an object of some kind in this API group.
    fn may_match_group(&self, group: &str) -> bool;

    /// What it needs of the objects of a kind, or `None` if it can match none of them.
    /// `namespaced` is `None` where that is unknown, as in files.
    fn needs(&self, gvk: &Gvk, namespaced: Option<bool>) -> Option<Needs>;

    /// Whether a verdict can depend on other objects, those of the [`Inventory`].
    fn reads_inventory(&self) -> bool;

    /// What it can read of the inventory's objects of a kind. That may be less than [`Reads::default`].
    fn inventory_reads(&self, gvk: &Gvk) -> Reads;

    /// Its verdict, or `None` if it does not match. The subject and the inventory must have all
    /// that it reads, and the thread a stack of [`STACK_SIZE`].
    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict>;
}

/// The stack, in bytes, that a thread needs to compile or evaluate any policy that is accepted.
pub const STACK_SIZE: usize = 64 << 20;

/// The kind and the name of a policy.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PolicyId {
    /// For a constraint, the kind that its template defines.
    pub kind: String,
    /// Its `metadata.name`.
    pub name: String,
}

impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// What a policy needs of the objects of one kind.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// What it can read of each object.
    pub object: Reads,
    /// What it can read of the object's Namespace, if anything.
    pub namespace: Option<Reads>,
    /// Whether it reads the clock or external data, so that verdicts go out of date by themselves.
    pub is_volatile: bool,
    /// Verdicts on this kind hold for as long as this stays the same.
    pub version: u64,
}
