//! The parts of objects that policies can read.

use std::ops::Deref;

use policy_reads::{Detail, Projection, Selection};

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

    /// Whether it has nothing but an object's type and metadata.
    pub fn is_metadata(&self) -> bool {
        let mut metadata = Self::default();
        metadata.add(&["metadata"]);
        metadata.covers(self)
    }

    /// As [`Projection::decode`]. `gvk` takes the place of the object's `apiVersion` and `kind`.
    pub fn decode<'a>(
        &self,
        json: &'a [u8],
        gvk: &Gvk,
        see_metadata: impl FnMut(&[u8], &'a [u8]),
    ) -> serde_json::Result<Projection> {
        let given = [("apiVersion", &*gvk.api_version()), ("kind", &gvk.kind)];
        // The object of a Suite's case may have no apiVersion.
        let given = &given[usize::from(gvk.version.is_empty())..];
        Projection::decode(json, given, self, see_metadata)
    }

    pub(crate) fn with(selection: &Selection) -> Self {
        let mut reads = Self::default();
        reads.0.merge(selection);
        reads
    }
}

impl Deref for Reads {
    type Target = Selection;

    fn deref(&self) -> &Selection {
        &self.0
    }
}
