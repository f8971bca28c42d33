//! The parts of objects that policies can read, and objects cut down to them.

use policy_reads::{Detail, ReadSet, Selection};
use serde_json::Value;

use crate::Gvk;

/// The fields of a review that only a webhook can fill.
const ADMISSION_ONLY: [&str; 6] = [
    "operation",
    "userInfo",
    "oldObject",
    "options",
    "dryRun",
    "subResource",
];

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

    /// Whether it has all that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.covers(&other.0)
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

    /// All that it holds.
    pub fn to_json(&self) -> Value {
        self.0.to_json()
    }
}

/// Stores replicas as their differences from each other. Its own memory is bounded.
#[derive(Default)]
pub struct Twins(policy_reads::Twins);

impl Twins {
    /// An equal projection, which takes little memory if a replica of it was passed lately.
    pub fn share(&self, projection: Projection) -> Projection {
        Projection(self.0.share(projection.0))
    }
}

/// What one constraint's code can see.
pub(crate) struct Sight {
    /// Of the object, with what matching needs.
    pub reads: Reads,
    /// Of the object, for the result alone, and without the name.
    pub deciding: Selection,
    pub namespace: Option<Selection>,
    pub name: NameUse,
    pub admission_only: Vec<&'static str>,
    inventory: Selection,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NameUse {
    Unread,
    Printed,
    Decides,
}

impl Sight {
    pub fn new(read_set: ReadSet) -> Self {
        let review = &read_set.review;
        let mut deciding = review.field("object").cloned().unwrap_or_default();
        let reads = Reads::with(&deciding);
        // The review repeats these.
        deciding.add(&[Some("apiVersion")], Detail::Whole);
        deciding.add(&[Some("kind")], Detail::Whole);
        if review.field("namespace").is_some() {
            deciding.add(&[Some("metadata"), Some("namespace")], Detail::Whole);
        }
        let names = [review.field("name"), deciding.at(&["metadata", "name"])];
        let name = match names {
            _ if read_set.name_decides => NameUse::Decides,
            [None, None] => NameUse::Unread,
            _ => NameUse::Printed,
        };
        deciding.remove(&["metadata", "name"]);
        let is_read = |key: &&str| review.field(key).is_some();
        Self {
            reads,
            deciding,
            namespace: review.field("namespaceObject").cloned(),
            name,
            admission_only: ADMISSION_ONLY.into_iter().filter(is_read).collect(),
            inventory: read_set.inventory,
        }
    }

    pub fn of_inventory(&self, gvk: &Gvk) -> Reads {
        let namespaced = self.inventory.field("namespace");
        let scopes = [
            self.inventory.field("cluster").cloned(),
            namespaced.and_then(Selection::any_field),
        ];
        let mut reads = Reads::default();
        for scope in scopes.iter().flatten() {
            let kind = scope.at(&[&gvk.api_version(), &gvk.kind]);
            if let Some(object) = kind.and_then(Selection::any_field) {
                reads.0.merge(&object);
            }
        }
        reads
    }
}
