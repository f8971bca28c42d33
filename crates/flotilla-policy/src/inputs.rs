//! What one policy's code can read, and the key under which its results are remembered.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use policy_reads::{Detail, Flow, ReadSet, Selection, Tested};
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
    /// The values of the object that only some tests can tell apart.
    pub tested: Tested,
    /// What else of the object can change the result, but for the name.
    pub nameless: Selection,
    /// The part of that which decides whether the object passes. `None` if all of it does.
    pub deciding: Option<Selection>,
    /// The fields in which the cause of a violation can lie.
    pub causes: Selection,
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
        let of_object = review.field("object");
        let names = [
            review.field("name"),
            review.at(&["object", "metadata", "name"]),
        ];
        let name = match names {
            _ if read_set.name_decides => NameUse::Decides,
            [None, None] => NameUse::Unread,
            _ => NameUse::Printed,
        };
        let mut causes = without_name(&read_set.without_conflicts);
        if name == NameUse::Decides {
            causes.add(&[Some("metadata"), Some("name")], Detail::Whole);
        }
        let (nameless, deciding) = (
            without_name(&read_set.untested),
            without_name(&read_set.deciding),
        );
        Self {
            object: of_object.map(Reads::with).unwrap_or_default(),
            review: ReviewShape::new(review),
            deciding: (deciding != nameless).then_some(deciding),
            nameless,
            tested: read_set.tested,
            causes,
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
        self.fingerprint_of(&self.nameless, subject, out);
        let stand_in = subject.stand_in.filter(|_| self.name == NameUse::Printed);
        out.extend(stand_in.map(|it| it.len() as u8));
    }

    /// The same for one part of the object, and without the length of a stand-in.
    pub fn fingerprint_of(&self, part: &Selection, subject: &Subject, out: &mut Vec<u8>) {
        subject.object.fingerprint(part, out);
        self.tested.fingerprint(&subject.object, out);
        if let Some(selection) = &self.namespace {
            let namespace = subject.namespace.known().unwrap_or(&Value::Null);
            let namespace = policy_reads::Projection::of(namespace, selection).expand();
            namespace.fingerprint(selection, out);
        }
        let name = &subject.names.name;
        match (self.name, subject.stand_in) {
            (NameUse::Unread, _) => {}
            (NameUse::Printed, Some(_)) => out.push(0),
            _ if name.is_empty() && subject.object.at(&["metadata", "name"]).is_none() => {
                out.push(1)
            }
            _ => out.extend([2].iter().chain(name.as_bytes())),
        }
    }
}

/// What a selection of the review has of the object, but for the name.
fn without_name(review: &Selection) -> Selection {
    let mut object = review.field("object").cloned().unwrap_or_default();
    // The review repeats these.
    object.add(&[Some("apiVersion")], Detail::Whole);
    object.add(&[Some("kind")], Detail::Whole);
    if review.field("namespace").is_some() {
        object.add(&[Some("metadata"), Some("namespace")], Detail::Whole);
    }
    object.remove(&["metadata", "name"]);
    object
}
