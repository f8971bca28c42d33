//! The parts of objects that policies can read, and objects cut down to them.

use policy_reads::{Detail, Selection};
use serde_json::Value;

use crate::identity::Gvk;

/// Which parts of an object can be read. The default is what matching needs: its type, names and labels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reads(pub(crate) Selection);

impl Default for Reads {
    fn default() -> Self {
        let mut reads = Self(Selection::default());
        reads.add(&["apiVersion"]);
        reads.add(&["kind"]);
        for key in ["name", "generateName", "namespace", "labels"] {
            reads.add(&["metadata", key]);
        }
        reads
    }
}

impl Reads {
    /// All of it.
    pub fn whole() -> Self {
        Self(Selection::whole())
    }

    /// Adds all that is at a path of fields.
    pub fn add(&mut self, path: &[&str]) {
        let path: Vec<_> = path.iter().copied().map(Some).collect();
        self.0.add(&path, Detail::Whole);
    }

    /// Adds all that `other` has.
    pub fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    /// Whether it has anything of what is at a path of fields.
    pub fn has(&self, path: &[&str]) -> bool {
        self.0.at(path).is_some()
    }

    /// Whether it has all that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.covers(&other.0)
    }

    /// Whether it has nothing but an object's type and metadata.
    pub fn is_metadata(&self) -> bool {
        let mut metadata = Self::default();
        metadata.add(&["metadata"]);
        metadata.covers(self)
    }

    /// Its paths, such as `spec.containers.*.image`, or none for [`Reads::whole`]. One that ends
    /// in `?` is read only for its presence and type.
    pub fn paths(&self) -> Vec<String> {
        self.0.paths()
    }

    pub(crate) fn with(selection: &Selection) -> Self {
        let mut reads = Self::default();
        reads.0.merge(selection);
        reads
    }
}

/// An object cut down to some [`Reads`], in a compact form that is cheap to clone. Policies within
/// those reads cannot tell equal ones apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Projection(pub(crate) policy_reads::Projection);

impl Projection {
    /// Reads an object's JSON in one pass. `gvk` takes the place of its `apiVersion` and `kind`.
    pub fn decode(json: &[u8], gvk: &Gvk, reads: &Reads) -> serde_json::Result<Self> {
        let given = [("apiVersion", &*gvk.api_version()), ("kind", &gvk.kind)];
        policy_reads::Projection::decode(json, &given, &reads.0).map(Self)
    }

    /// Cuts down a parsed object.
    pub fn of(object: &Value, reads: &Reads) -> Self {
        Self(policy_reads::Projection::of(object, &reads.0))
    }

    /// The same object, cut down further.
    pub fn narrow(&self, reads: &Reads) -> Self {
        Self(self.0.narrow(&reads.0))
    }

    /// All that it holds.
    pub fn to_json(&self) -> Value {
        self.0.to_json()
    }
}

/// Stores objects as their differences from earlier ones. Its own memory is bounded.
#[derive(Default)]
pub struct Packer(policy_reads::Packer);

impl Packer {
    /// An equal projection that takes less memory.
    pub fn pack(&self, projection: &Projection) -> Projection {
        Projection(self.0.pack(&projection.0))
    }
}
