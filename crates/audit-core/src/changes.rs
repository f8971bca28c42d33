//! What one call has changed.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_policy::{Note, PolicyId};

use crate::{object::Object, results::Violations};

/// What one call to an [`Audit`](crate::Audit) has changed.
#[derive(Default)]
pub struct Changes {
    /// The violations that their objects did not have before.
    pub found: Violations,
    /// The namespaces in which a violation or a miss has come or gone, with `""` for what is in none.
    pub namespaces: BTreeSet<String>,
    /// Whether a gap, or which policies are settled, may be different.
    pub has_new_coverage: bool,
    /// The objects that were new, or differed in something that a policy reads.
    pub evaluated: u64,
    /// The objects that differed in nothing that a policy reads.
    pub unseen: u64,
    /// The objects that are gone.
    pub removed: u64,
    /// The lines of Rego's `print`, where policies were loaded to keep them.
    pub prints: Vec<(Arc<PolicyId>, String)>,
    /// The notes that policies have made on the objects that were evaluated.
    pub notes: Vec<(Arc<Object>, Note)>,
}

impl Changes {
    /// Whether a [`Summary`](crate::Summary) would say something new that should not wait.
    pub fn is_news(&self) -> bool {
        self.has_new_coverage || !self.namespaces.is_empty()
    }

    pub(crate) fn touch(&mut self, namespace: &str) {
        if !self.namespaces.contains(namespace) {
            self.namespaces.insert(namespace.to_owned());
        }
    }
}
