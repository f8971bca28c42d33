//! What one policy's code can read, and the key under which its results are remembered.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use policy_reads::{Detail, Flow, ReadSet, Selection};
use serde_json::Value;

use crate::{
    field_path::FieldPath, identity::Gvk, reads::Reads, review::ReviewShape, subject::Subject,
};

/// A path into the review, and what is known to be there.
pub(crate) type Fact = (&'static [&'static str], Flow);

/// What the review of any object of one kind says about that kind.
pub(crate) fn facts_of_kind(gvk: &Gvk) -> [Fact; 5] {
    [
        (&["kind", "group"], Flow::string(&gvk.group)),
        (&["kind", "version"], Flow::string(&gvk.version)),
        (&["kind", "kind"], Flow::string(&gvk.kind)),
        (&["object", "kind"], Flow::string(&gvk.kind)),
        (&["object", "apiVersion"], Flow::string(&gvk.api_version())),
    ]
}

/// What code reads of each kind. That is often less than what it reads of any.
#[derive(Default)]
pub(crate) struct InputsByKind(Mutex<HashMap<Gvk, Arc<Inputs>, foldhash::fast::RandomState>>);

impl InputsByKind {
    pub fn get(&self, gvk: &Gvk, read_set: impl FnOnce() -> ReadSet) -> Arc<Inputs> {
        let mut known = self.0.lock();
        known.get(gvk).cloned().unwrap_or_else(|| {
            let inputs = Arc::new(Inputs::new(read_set()));
            known.insert(gvk.clone(), inputs.clone());
            inputs
        })
    }
}

pub(crate) struct Inputs {
    /// What it reads of the object, with what matching needs.
    pub object: Reads,
    /// What it reads of the review.
    pub review: ReviewShape,
    /// What of the object can decide the result, but for the name.
    pub deciding: Selection,
    pub namespace: Option<Selection>,
    pub name: NameUse,
    /// The fields that have been found for the code's messages about earlier objects.
    pub located: Mutex<HashMap<Vec<u8>, Fields, foldhash::fast::RandomState>>,
    inventory: Selection,
}

type Fields = Vec<Option<Arc<FieldPath>>>;

/// What the code does with the object's name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NameUse {
    Unread,
    Printed,
    Decides,
}

impl Inputs {
    pub fn new(read_set: ReadSet) -> Self {
        let review = &read_set.review;
        let mut deciding = review.field("object").cloned().unwrap_or_default();
        let object = Reads::with(&deciding);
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
        Self {
            object,
            review: ReviewShape::new(review),
            deciding,
            namespace: review.field("namespaceObject").cloned(),
            name,
            located: Mutex::default(),
            inventory: read_set.inventory,
        }
    }

    pub fn of_inventory(&self, gvk: &Gvk) -> Reads {
        let mut reads = Reads(Selection::default());
        for scope in self.scopes() {
            let kind = scope.at(&[&gvk.api_version(), &gvk.kind]);
            if let Some(object) = kind.and_then(Selection::any_field) {
                reads.0.merge(&object);
            }
        }
        reads
    }

    /// The kinds that it asks the inventory for by name, and finds in no version among `synced`.
    pub fn unsynced_kinds(&self, synced: &BTreeSet<Gvk>) -> BTreeSet<String> {
        let scopes = self.scopes();
        let versions = Vec::from_iter(scopes.iter().filter_map(Selection::any_field));
        let is_read = |gvk: &Gvk| {
            let path = [&gvk.api_version(), &gvk.kind];
            scopes.iter().any(|scope| scope.at(&path).is_some())
        };
        let named = versions.iter().flat_map(Selection::named_fields);
        let lacking = named.filter(|kind| !synced.iter().any(|it| it.kind == *kind && is_read(it)));
        lacking.map(str::to_owned).collect()
    }

    /// What it reads below `cluster`, and below any namespace.
    fn scopes(&self) -> Vec<Selection> {
        let cluster = self.inventory.field("cluster").cloned();
        let namespaced = self.inventory.field("namespace");
        Vec::from_iter(
            cluster
                .into_iter()
                .chain(namespaced.and_then(Selection::any_field)),
        )
    }

    /// Appends bytes that are equal only for subjects that the code cannot tell apart.
    pub fn fingerprint(&self, subject: &Subject, out: &mut Vec<u8>) {
        subject.object.fingerprint(&self.deciding, out);
        if let Some(selection) = &self.namespace {
            let namespace = subject.namespace.known().unwrap_or(&Value::Null);
            let namespace = policy_reads::Projection::of(namespace, selection).expand();
            namespace.fingerprint(selection, out);
        }
        match (self.name, subject.stand_in) {
            (NameUse::Unread, _) => {}
            (NameUse::Printed, Some(stand_in)) => out.extend([0, stand_in.len() as u8]),
            _ => {
                out.push(1);
                out.extend(subject.names.name.bytes());
            }
        }
    }
}
