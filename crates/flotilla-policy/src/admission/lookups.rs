//! Finds the other objects that a policy reads, in the files first and then in the cluster.

use std::{cell::RefCell, collections::BTreeMap};

use policy_cel::{Objects, Resource};
use policy_reads::Projection;
use policy_rego::Topic;
use serde_json::Value;

use crate::{
    catalog::{Catalog, KnownKind, Usage},
    identity::{Gvk, ObjectRef},
    reads::Reads,
    secrets::Hidden,
    store::{Store, Stored, topic},
};

/// One kind that a policy looks up.
pub(crate) struct Lookup {
    pub kind: KnownKind,
    pub reads: Reads,
    /// The objects of the files.
    given: Store,
    /// Whether the cluster or the files may have any such object.
    pub is_supplied: bool,
    /// Why the policy cannot read this kind, if so.
    pub refusal: Option<&'static str>,
}

impl Lookup {
    pub fn new(kind: KnownKind, reads: Reads, usage: Usage, catalog: &Catalog) -> Self {
        let documents = (catalog.documents)(&kind.gvk, usage);
        let (mut given, is_supplied) = (Store::default(), kind.is_served || !documents.is_empty());
        for mut document in documents {
            let mut name = ObjectRef {
                gvk: kind.gvk.clone(),
                ..ObjectRef::of(&document)
            };
            match kind.namespaced {
                Some(false) => name.namespace.clear(),
                Some(true) if name.namespace.is_empty() && document["metadata"].is_object() => {
                    name.namespace = "default".to_owned();
                    document["metadata"]["namespace"] = "default".into();
                }
                _ => {}
            }
            given.put(&name, Some(Projection::of(&document, &reads)));
        }
        Self {
            kind,
            reads,
            given,
            is_supplied,
            refusal: (catalog.is_cluster && !is_supplied)
                .then_some("the cluster does not serve it"),
        }
    }

    /// Whether the audit must read this kind from the cluster.
    pub fn is_in_cluster(&self) -> bool {
        self.kind.is_served && self.refusal.is_none()
    }

    pub fn is_secret(&self) -> bool {
        self.kind.gvk.kind == "Secret"
    }

    fn scope<'a>(&self, namespace: &'a str) -> &'a str {
        if self.kind.namespaced == Some(false) {
            ""
        } else {
            namespace
        }
    }
}

/// The lookups of one verdict, which notes what they rest on.
pub(crate) struct Reader<'a> {
    pub resources: &'a [(Resource, Lookup)],
    pub cluster: &'a Store,
    /// `None` if they are not wanted.
    pub topics: Option<RefCell<Vec<Topic>>>,
    /// The Secrets that have been found, by their serial numbers.
    pub secrets: RefCell<BTreeMap<u64, &'a Stored>>,
}

impl<'a> Reader<'a> {
    pub fn new(resources: &'a [(Resource, Lookup)], cluster: &'a Store) -> Self {
        Self {
            resources,
            cluster,
            topics: Some(RefCell::default()),
            secrets: RefCell::default(),
        }
    }

    /// A document without a namespace, of a kind whose scope is unknown, is found in every namespace.
    pub fn find(&self, lookup: &'a Lookup, namespace: &str, name: &str) -> Option<&'a Stored> {
        let (gvk, namespace) = (&lookup.kind.gvk, lookup.scope(namespace));
        let given = |namespace| lookup.given.get(gvk, namespace, name);
        let found = given(namespace).or_else(|| given("")).or_else(|| {
            self.note(lookup, gvk, Some(namespace), Some(name))?;
            self.cluster.get(gvk, namespace, name)
        });
        self.note_secrets(lookup, found.as_slice());
        found
    }

    /// The objects in one namespace, or with `""` in all.
    pub fn find_all(&self, lookup: &'a Lookup, namespace: &str) -> Vec<&'a Stored> {
        let gvk = &lookup.kind.gvk;
        let namespace = Some(lookup.scope(namespace)).filter(|it| !it.is_empty());
        let mut found = BTreeMap::new();
        if self.note(lookup, gvk, namespace, None).is_some() {
            found.extend(self.cluster.list(gvk, namespace));
        }
        found.extend(lookup.given.list(gvk, namespace.and(Some(""))));
        found.extend(lookup.given.list(gvk, namespace));
        let found = Vec::from_iter(found.into_values());
        self.note_secrets(lookup, &found);
        found
    }

    fn note_secrets(&self, lookup: &Lookup, found: &[&'a Stored]) {
        if lookup.is_secret() {
            let by_serial = found.iter().map(|it| (it.serial, *it));
            self.secrets.borrow_mut().extend(by_serial);
        }
    }

    /// The values of the Secrets that have been found, which a message may quote.
    pub fn secret_values(&self) -> Hidden {
        Hidden::of(self.secrets.borrow().values().map(|it| it.json()))
    }

    /// `None` if the cluster has no such kind to read.
    fn note(
        &self,
        lookup: &Lookup,
        gvk: &Gvk,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Option<()> {
        if let Some(topics) = self.topics.as_ref().filter(|_| lookup.kind.is_served) {
            topics.borrow_mut().push(topic(gvk, namespace, name));
        }
        lookup.kind.is_served.then_some(())
    }

    fn lookup_of(&self, resource: &Resource) -> Option<&'a Lookup> {
        let found = self.resources.iter().find(|(own, _)| own == resource);
        found.map(|(_, lookup)| lookup)
    }
}

impl Objects for Reader<'_> {
    fn refusal(&self, resource: &Resource) -> Option<&str> {
        self.lookup_of(resource)?.refusal
    }

    fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Option<&Value> {
        Some(
            self.find(self.lookup_of(resource)?, namespace, name)?
                .json(),
        )
    }

    fn list(&self, resource: &Resource, namespace: &str) -> Vec<&Value> {
        let found = self
            .lookup_of(resource)
            .map(|it| self.find_all(it, namespace));
        found.into_iter().flatten().map(Stored::json).collect()
    }
}
