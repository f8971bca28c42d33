//! All that an audit knows of a policy: what it matches, what it reads, and its verdict.

use std::{any::Any, fmt, sync::Arc, thread};

use policy_rego::Topic;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    catalog::Catalog,
    error::{LoadError, LoadErrorKind},
    identity::{Gvk, ObjectRef},
    inventory::Inventory,
    reads::Reads,
    subject::Subject,
    verdict::Verdict,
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

    /// The same policy for a cluster or files with these kinds. `None` if it is the same for all.
    fn resolve(&self, _catalog: &Catalog) -> Option<Resolved> {
        None
    }

    /// Whether it was resolved with [lookups](Resolved::lookups), and so needs the [`Inventory`].
    fn looks_up(&self) -> bool {
        false
    }

    /// The topics on which all its verdicts rest. The verdicts themselves leave these out.
    fn shared_topics(&self) -> &[Topic] {
        &[]
    }

    /// Whether a verdict can depend on the synced objects of the [`Inventory`].
    fn reads_inventory(&self) -> bool;

    /// What it can read of the inventory's objects of a kind. That may be less than [`Reads::default`].
    fn inventory_reads(&self, gvk: &Gvk) -> Reads;

    /// Its verdict, or `None` if it does not match. The subject and the inventory must have all
    /// that it reads, and the thread a stack of [`STACK_SIZE`].
    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict>;

    /// What it has to say of an object of a kind that it needs, whether or not it matches it.
    fn note(&self, _subject: &Subject) -> Option<Note> {
        None
    }
}

/// A fact about an object that is no violation. An audit passes it on unread, and does not keep it.
pub type Note = Box<dyn Any + Send + Sync>;

/// The stack, in bytes, that a thread needs to compile or evaluate any policy that is accepted.
pub const STACK_SIZE: usize = 64 << 20;

/// Compiles the code at `field` on a thread of its own. Parsers recurse, and the caller's stack may be small.
pub(crate) fn with_large_stack<T: Send>(
    field: &str,
    compile: impl FnOnce() -> Result<T, LoadError> + Send,
) -> Result<T, LoadError> {
    let failed =
        |problem: &dyn ToString| LoadError::new(LoadErrorKind::Compile, field, problem.to_string());
    thread::scope(|scope| {
        let compiler = thread::Builder::new().stack_size(STACK_SIZE);
        let compiler = compiler
            .spawn_scoped(scope, compile)
            .map_err(|error| failed(&error))?;
        compiler
            .join()
            .unwrap_or_else(|_| Err(failed(&"the compiler failed on this code")))
    })
}

/// A policy that knows the kinds of one cluster, or of some files.
pub struct Resolved {
    /// It takes the place of the one that it was made from.
    pub policy: Arc<dyn Policy>,
    /// The cluster's kinds that it matches, each in the version that it must be read in.
    pub versions: Vec<Gvk>,
    /// The cluster's kinds that it looks up, whatever is synced, with what it reads of them and where.
    pub lookups: Vec<(Gvk, Reads, Reach)>,
    /// The kinds that it looks up and that neither the cluster nor the files have, in words.
    pub missing: Vec<String>,
    /// The parts of it that are left out, and why.
    pub warnings: Vec<String>,
}

/// The namespaces in which a policy can look up the objects of a kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// All of them, or the kind is cluster-scoped.
    All,
    /// That of the object that it judges.
    Own,
    /// This one.
    Only(String),
}

impl Reach {
    /// Whether an object of this namespace can be found.
    pub fn includes(&self, namespace: &str) -> bool {
        !matches!(self, Self::Only(only) if only != namespace)
    }
}

/// What tells one policy from all others.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PolicyId {
    /// For a constraint, the kind that its template defines.
    pub kind: String,
    /// Its `metadata.name`.
    pub name: String,
    /// Empty unless the policy is itself in a namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The binding that puts an admission policy into force, or empty. Each counts as a policy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub binding: String,
}

impl PolicyId {
    /// A policy without a namespace or a binding.
    pub fn new(kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    /// The kind, the name and the namespace of a policy's document.
    pub fn of(document: &Value) -> Self {
        let object = ObjectRef::of(document);
        Self {
            namespace: object.namespace,
            ..Self::new(object.gvk.kind, object.name)
        }
    }

    /// `name`, or `namespace/name`.
    pub fn qualified_name(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

/// `Kind/name`, `Kind/namespace/name` or `Kind/name@binding`.
impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.kind)?;
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)?;
        if !self.binding.is_empty() {
            write!(f, "@{}", self.binding)?;
        }
        Ok(())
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
