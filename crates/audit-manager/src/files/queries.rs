//! Answers the queries of the policies' sources from files.

use audit_core::Role;

use super::{defaults, placement::Placement};
use crate::{
    once::NamedObject,
    policies::{Document, Documents, Found, Query},
};

/// The documents that a query may find.
pub struct Searched<'a> {
    /// The sources' own documents that are to be used.
    pub policies: &'a [Document],
    /// All documents of `--policies`, if that is given.
    pub trusted: Option<&'a [NamedObject]>,
    /// All documents of `-f`, and the Namespaces of `--policies` as their context.
    pub audited: &'a [NamedObject],
    pub placement: &'a Placement,
}

impl Searched<'_> {
    /// Answers anew the queries that only files answer, once some objects have been withheld.
    pub fn answer_again(&self, documents: &mut Documents) {
        for (query, found) in &mut documents.queried {
            if query.is_for_files {
                found.documents.clear();
                self.answer(query, false, found);
            }
        }
    }

    /// Lays the files' documents over what the cluster has. `is_own` is for a source's own kind.
    pub fn answer(&self, query: &Query, is_own: bool, found: &mut Found) {
        let mut objects = Vec::new();
        if is_own {
            let named = |it: &Document| NamedObject::new(&it.value, it.origin.clone());
            objects.extend(self.policies.iter().map(named));
            objects.retain(|it| self.placement.is_asked_for(query, &it.name.gvk));
        } else {
            let is_open = self.trusted.is_none() || query.searches_audited_files;
            let audited = self
                .audited
                .iter()
                .filter(|it| it.raw.role == Role::Context || (is_open && it.raw.role == Role::Any));
            let all = audited.chain(self.trusted.unwrap_or_default());
            objects.extend(
                all.filter(|it| self.placement.is_asked_for(query, &it.name.gvk))
                    .cloned(),
            );
        }
        for mut object in objects {
            if query.is_for_files {
                defaults::fill_all(&mut object);
            }
            if query.is_for_files && self.placement.is_namespaced(&object.name.gvk).is_none() {
                let (value, origin) = (self.placement.unplaced(&object), object.raw.origin);
                found.add(query, Document { value, origin });
                continue;
            }
            // A cluster knows better than a guess.
            if found.is_namespaced != Some(false) {
                self.placement.place(&mut object);
            }
            found
                .is_namespaced
                .get_or_insert(!object.name.namespace.is_empty());
            if let Ok(value) = object.parse() {
                let origin = object.raw.origin;
                found.add(query, Document { value, origin });
            }
        }
        found.is_namespaced = found
            .is_namespaced
            .or(self.placement.is_namespaced(&query.gvk));
    }
}
