//! One object, in the forms that evaluating it needs.

use std::{
    cell::{Cell, OnceCell},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use policy_reads::{Expanded, Selection};
use policy_rego::Document;
use serde_json::Value;

use crate::{
    identity::Names,
    reads::{Projection, Reads},
    review::{Review, rego_review},
    verdict::Failure,
};

/// A shorter stand-in could turn up in a message by chance.
const MIN_STAND_IN: usize = 12;
/// A replica misses only a few memos, and a review for each of those is quicker to make than one of
/// the whole object. After this many, the whole is made and kept.
const PARTIAL_REVIEWS: usize = 2;

/// Stands in for the names that are only printed, so that replicas share one result. It is random
/// and never shown, so no object or policy can hold it.
static STAND_IN: LazyLock<String> = LazyLock::new(|| {
    let random = RandomState::new();
    let letter = |index: u16| char::from(b'a' + (random.hash_one(index) % 26) as u8);
    (0..253).map(letter).collect()
});

static NAMES: LazyLock<Reads> = LazyLock::new(Reads::default);

/// The Namespace that an object is in.
#[derive(Clone, Default)]
pub enum Namespace {
    /// As much of it as policies read.
    Known(Arc<Value>),
    /// There is none, nothing reads it, or the files do not have it.
    #[default]
    Absent,
    /// The cluster would not give it, for this reason.
    Unavailable(Arc<str>),
}

impl Namespace {
    /// The Namespace object, if it is known.
    pub fn known(&self) -> Option<&Value> {
        match self {
            Self::Known(namespace) => Some(namespace),
            _ => None,
        }
    }
}

/// One object, ready for many policies. Each form is made when a policy first needs it.
pub struct Subject {
    pub(crate) object: Expanded,
    pub(crate) names: Names,
    pub(crate) namespace: Namespace,
    pub(crate) is_generated: bool,
    /// It has the name's length, which limits on messages can tell. `None` if the name must be used.
    pub(crate) stand_in: Option<&'static str>,
    pub(crate) implied: OnceCell<Implied>,
    json: Reviews<Review>,
    rego: Reviews<Document>,
}

/// The objects that an object implies, such as a Deployment's Pod.
#[derive(Default)]
pub(crate) struct Implied {
    pub children: Vec<Child>,
    /// Why a child may be missing or wrong.
    pub failure: Option<Failure>,
}

pub(crate) struct Child {
    pub subject: Subject,
    /// What stands before each message about it.
    pub prefix: String,
    /// The enforcement action that takes the place of the policy's.
    pub action: Option<Arc<str>>,
}

/// What a policy needs in its review.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub object: &'a Selection,
    pub with_stand_in: bool,
    pub with_namespace: bool,
}

/// By whether it has the stand-in and the Namespace: how often a review was asked for, and the whole one.
type Reviews<T> = [(Cell<usize>, OnceCell<T>); 4];

impl Subject {
    /// An object, and the Namespace that it is in.
    pub fn new(projection: &Projection, namespace: Namespace) -> Self {
        let object = projection.0.expand();
        let names = Names::take_from(object.to_json(&NAMES.0));
        let name = &names.name;
        // A message is trimmed, and one with a line break is replaced.
        let is_plain = name.len() >= MIN_STAND_IN && name.bytes().all(|b| b.is_ascii_graphic());
        Self {
            stand_in: STAND_IN.get(..name.len()).filter(|_| is_plain),
            object,
            names,
            namespace,
            is_generated: false,
            implied: OnceCell::new(),
            json: Default::default(),
            rego: Default::default(),
        }
    }

    /// Marks it as made by an ExpansionTemplate, for `match.source`.
    pub fn generated(mut self) -> Self {
        self.is_generated = true;
        self
    }

    pub(crate) fn to_json(&self) -> Value {
        self.object.to_json(&Selection::whole())
    }

    pub(crate) fn with_json<T>(&self, wanted: Wanted, read: impl FnOnce(&Review) -> T) -> T {
        self.with_review(&self.json, wanted, read, |selection, name, namespace| {
            let mut object = self.object.to_json(selection);
            if let Some(name) = name {
                object["metadata"]["name"] = name.into();
            }
            Review::of_object(object).in_namespace(namespace)
        })
    }

    pub(crate) fn with_rego<T>(&self, wanted: Wanted, read: impl FnOnce(&Document) -> T) -> T {
        self.with_review(&self.rego, wanted, read, |selection, name, namespace| {
            let object = Document::from_projection(&self.object, selection);
            rego_review(object, &self.names, name, namespace)
        })
    }

    fn with_review<R, T>(
        &self,
        reviews: &Reviews<R>,
        wanted: Wanted,
        read: impl FnOnce(&R) -> T,
        make: impl Fn(&Selection, Option<&str>, Option<&Value>) -> R,
    ) -> T {
        let name = self.stand_in.filter(|_| wanted.with_stand_in);
        let namespace = self.namespace.known().filter(|_| wanted.with_namespace);
        let (uses, whole) =
            &reviews[usize::from(name.is_some()) * 2 + usize::from(namespace.is_some())];
        uses.set(uses.get() + 1);
        if uses.get() <= PARTIAL_REVIEWS {
            read(&make(wanted.object, name, namespace))
        } else {
            read(whole.get_or_init(|| make(&Selection::whole(), name, namespace)))
        }
    }
}
