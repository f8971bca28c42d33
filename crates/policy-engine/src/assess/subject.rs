//! One object, in the forms that evaluating it needs.

use std::{
    cell::{Cell, OnceCell},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use policy_reads::{Expanded, Selection};
use serde_json::Value;

use crate::{
    Projection, Reads, Review, Violation,
    identity::text,
    reads::{NameUse, Sight},
};

/// A shorter stand-in could turn up in a message by chance.
const MIN_STAND_IN: usize = 12;
const PARTIAL_FORMS: usize = 2;

/// Stands in for the names that are only printed, so that replicas share one result. It is random
/// and never shown, so no object or policy can hold it.
static STAND_IN: LazyLock<String> = LazyLock::new(|| {
    let random = RandomState::new();
    let letter = |index: u16| char::from(b'a' + (random.hash_one(index) % 26) as u8);
    (0..253).map(letter).collect()
});

static IDENTITY: LazyLock<Reads> = LazyLock::new(Reads::default);

/// One object, ready for many constraints. Each form is made when a constraint first needs it.
pub struct Subject {
    object: Expanded,
    /// What matching needs of the object.
    pub(super) identity: Value,
    pub(super) namespace: Option<Arc<Value>>,
    pub(super) is_generated: bool,
    /// Of the name's length, which limits on messages can tell.
    stand_in: Option<&'static str>,
    /// By whether the stand-in takes the name's place, and whether the Namespace is included: how
    /// often it was asked for, and the whole form.
    forms: [[(Cell<usize>, OnceCell<Form>); 2]; 2],
}

pub(super) struct Form {
    pub review: Review,
    pub rego: OnceCell<policy_rego::Document>,
}

impl Subject {
    /// An object, and the Namespace that it is in if that is known.
    pub fn new(projection: &Projection, namespace: Option<Arc<Value>>) -> Self {
        let object = projection.0.expand();
        let identity = object.to_json(&IDENTITY.0);
        let name = text(&identity["metadata"]["name"]);
        // A message is trimmed, and one with a line break is replaced.
        let is_plain = name.len() >= MIN_STAND_IN && name.bytes().all(|b| b.is_ascii_graphic());
        Self {
            stand_in: STAND_IN.get(..name.len()).filter(|_| is_plain),
            object,
            identity,
            namespace,
            is_generated: false,
            forms: Default::default(),
        }
    }

    /// Marks it as made by an ExpansionTemplate, for `match.source`.
    pub fn generated(mut self) -> Self {
        self.is_generated = true;
        self
    }

    /// Has `evaluate` look at a form of it with at least these `reads`.
    ///
    /// A replica misses only a few memos, and a form for each of those is quicker to make than
    /// one of the whole object. After that many, the whole is made and kept.
    pub(super) fn with_form<T>(
        &self,
        reads: &Reads,
        masked: bool,
        with_namespace: bool,
        evaluate: impl FnOnce(&Form) -> T,
    ) -> T {
        let stand_in = self.stand_in.filter(|_| masked);
        let namespace = self.namespace.as_deref().filter(|_| with_namespace);
        let make = |selection: &Selection| {
            let mut object = self.object.to_json(selection);
            if let Some(stand_in) = stand_in {
                object["metadata"]["name"] = stand_in.into();
            }
            let review = Review::of_object(object);
            Form {
                review: match namespace {
                    Some(namespace) => review.in_namespace(namespace.clone()),
                    None => review,
                },
                rego: OnceCell::new(),
            }
        };
        let (uses, whole) =
            &self.forms[usize::from(stand_in.is_some())][usize::from(namespace.is_some())];
        uses.set(uses.get() + 1);
        if uses.get() <= PARTIAL_FORMS {
            evaluate(&make(&reads.0))
        } else {
            evaluate(whole.get_or_init(|| make(&Selection::whole())))
        }
    }

    /// Writes all that a constraint can see of it.
    pub(super) fn fingerprint(&self, sight: &Sight, out: &mut Vec<u8>) {
        self.object.fingerprint(&sight.deciding, out);
        if let Some(selection) = &sight.namespace {
            let namespace = self.namespace.as_deref().unwrap_or(&Value::Null);
            let namespace = policy_reads::Projection::of(namespace, selection).expand();
            namespace.fingerprint(selection, out);
        }
        match (sight.name, self.stand_in) {
            (NameUse::Unread, _) => {}
            (NameUse::Printed, Some(stand_in)) => out.extend([0, stand_in.len() as u8]),
            _ => out.extend(self.identity["metadata"]["name"].to_string().bytes()),
        }
    }

    /// Puts the name where the stand-in was printed. In a set, that may make two results one.
    pub(super) fn unmask(&self, violations: Arc<[Violation]>, is_set: bool) -> Arc<[Violation]> {
        let is_printed = |stand_in: &&str| violations.iter().any(|v| v.message.contains(stand_in));
        let Some(stand_in) = self.stand_in.filter(is_printed) else {
            return violations;
        };
        let name = text(&self.identity["metadata"]["name"]);
        let named = violations.iter().map(|found| Violation {
            message: found.message.replace(stand_in, name),
            details: found.details.clone(),
        });
        let mut named: Vec<_> = named.collect();
        if is_set && named.len() > 1 {
            named.sort_by_cached_key(|found| (found.message.clone(), found.details.to_string()));
            named.dedup();
        }
        named.into()
    }
}
