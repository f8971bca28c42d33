//! All that an audit knows of a policy: what it matches, what it reads, and its verdict.

use std::{fmt, ops::AddAssign, sync::Arc, time::Duration};

use policy_rego::Topic;
use serde::{Deserialize, Serialize};

use crate::{identity::Gvk, inventory::Inventory, reads::Reads, subject::Subject};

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

    /// What it can read of the inventory's objects of a kind.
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

/// What one policy made of one object that it matched.
#[derive(Debug, Default)]
pub struct Verdict {
    /// One for each violation.
    pub messages: Arc<[Message]>,
    /// Why there may be more violations than these.
    pub failure: Option<Failure>,
    /// What it cost.
    pub work: Work,
    /// The verdict is out of date once [`Inventory::put`] returns one of these.
    pub topics: Vec<Topic>,
    /// The lines of Rego's `print`, where those are asked for.
    pub prints: Vec<String>,
}

/// What a policy says about one violation.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    /// The whole text.
    pub text: String,
    /// Rego's `details`, or `null`, as JSON.
    pub details: String,
    /// What the violation is labelled with.
    pub enforcement: Arc<Enforcement>,
}

/// What a violation is labelled with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Enforcement {
    /// Such as `deny` or `warn`.
    pub action: String,
    /// With the action `scoped`, the actions at this enforcement point, sorted. Otherwise empty.
    pub scoped_actions: Vec<String>,
}

impl Enforcement {
    /// False when the policy is scoped to other enforcement points.
    pub fn applies(&self) -> bool {
        self.action != "scoped" || !self.scoped_actions.is_empty()
    }

    /// Whether this is its action, or one of its scoped actions.
    pub fn has_action(&self, action: &str) -> bool {
        self.action == action || self.scoped_actions.iter().any(|own| own == action)
    }
}

/// The action, or the scoped actions with commas between them.
impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scoped_actions.is_empty() {
            true => f.write_str(&self.action),
            false => f.write_str(&self.scoped_actions.join(",")),
        }
    }
}

/// Why an evaluation did not reach its answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// The class of the cause.
    pub kind: FailureKind,
    /// One line, with the place in the policy where there is one.
    pub message: String,
}

/// The ways in which an evaluation fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The policy ran out of time or memory.
    Limit,
    /// The policy raised an error, or gave a result that is not a violation.
    Error,
    /// The policy reads the object's Namespace, which could not be read.
    Namespace,
    /// The objects that this one implies could not all be generated.
    Expansion,
    /// A provider of external data gave no answer. The verdict holds what the policy made of that.
    Provider,
}

/// What running a policy's code cost. An answer from the memo costs nothing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    /// Wall time.
    pub time: Duration,
    /// How often the code ran.
    pub evaluations: u64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.evaluations += other.evaluations;
    }
}
