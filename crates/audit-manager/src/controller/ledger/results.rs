//! What the constraints made of one object, stored so that replicas share it.

use std::{
    borrow::{Borrow, Cow},
    collections::HashSet,
    hash::{Hash, Hasher},
    sync::Arc,
};

use foldhash::fast::RandomState;
use policy_engine::Violation;

use crate::coverage::Reason;

/// A constraint's number, which unlike its index outlasts a change of policies. None is used twice.
pub type Slot = u32;

/// Stands for the object's name, which is all that sets most messages apart.
const HOLE: &str = "\0";

#[derive(PartialEq, Eq, Hash)]
pub struct Text {
    text: Box<str>,
    has_holes: bool,
}

impl Text {
    fn new(text: &str, name: &str) -> Self {
        let has_holes = !name.is_empty() && text.contains(name) && !text.contains(HOLE);
        Self {
            text: if has_holes {
                text.replace(name, HOLE).into()
            } else {
                text.into()
            },
            has_holes,
        }
    }

    pub fn about(&self, name: &str) -> Cow<'_, str> {
        if self.has_holes {
            self.text.replace(HOLE, name).into()
        } else {
            (*self.text).into()
        }
    }
}

/// A violation, or why a constraint has no result.
#[derive(PartialEq, Eq, Hash)]
pub struct Note {
    pub slot: Slot,
    /// `None` for a violation.
    pub miss: Option<Reason>,
    pub message: Text,
    /// As JSON.
    pub details: Text,
    pub action: Option<Arc<str>>,
}

impl Note {
    pub fn violation(
        slot: Slot,
        name: &str,
        violation: &Violation,
        action: Option<&Arc<str>>,
    ) -> Self {
        let details =
            serde_json::to_string(&violation.details).unwrap_or_else(|_| "null".to_owned());
        Self {
            slot,
            miss: None,
            message: Text::new(&violation.message, name),
            details: Text::new(&details, name),
            action: action.cloned(),
        }
    }

    pub fn miss(slot: Slot, name: &str, reason: Reason, cause: &str) -> Self {
        Self {
            slot,
            miss: Some(reason),
            message: Text::new(cause, name),
            details: Text::new("", ""),
            action: None,
        }
    }
}

/// Equal notes are one allocation, so they are compared by address.
#[derive(Clone)]
pub struct SharedNote(pub Arc<Note>);

impl PartialEq for SharedNote {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedNote {}

impl Hash for SharedNote {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// Both parts are sorted by slot, and may name constraints that are gone.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Results {
    /// The constraints that matched and came to a result.
    pub evaluated: Arc<[Slot]>,
    pub notes: Box<[SharedNote]>,
}

impl Results {
    pub fn notes(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().map(|note| &*note.0)
    }

    pub fn violations_of(&self, slot: Slot) -> impl Iterator<Item = &Note> {
        self.notes()
            .filter(move |note| note.slot == slot && note.miss.is_none())
    }
}

/// Hands out one allocation for equal values, and forgets those that nothing uses any more.
pub struct Interner<T: ?Sized> {
    known: HashSet<Arc<T>, RandomState>,
    tidy_at: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self {
            known: HashSet::default(),
            tidy_at: 0,
        }
    }
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(known) = self.known.get::<T>(value.borrow()) {
            return known.clone();
        }
        if self.known.len() >= self.tidy_at {
            self.tidy();
        }
        let value = value.into();
        self.known.insert(value.clone());
        value
    }

    fn tidy(&mut self) {
        self.known.retain(|value| Arc::strong_count(value) > 1);
        self.tidy_at = self.known.len() * 3 / 2 + 256;
        self.known.shrink_to(self.tidy_at);
    }
}

#[derive(Default)]
pub struct Interners {
    pub labels: Interner<str>,
    notes: Interner<Note>,
    slots: Interner<[Slot]>,
    results: Interner<Results>,
}

impl Interners {
    /// `old`, but for the constraints that `is_replaced`, and with these results added.
    pub fn revise(
        &mut self,
        old: &Results,
        is_replaced: impl Fn(Slot) -> bool,
        mut evaluated: Vec<Slot>,
        notes: Vec<Note>,
    ) -> Arc<Results> {
        evaluated.extend(old.evaluated.iter().filter(|slot| !is_replaced(**slot)));
        evaluated.sort_unstable();
        let kept = old
            .notes
            .iter()
            .filter(|note| !is_replaced(note.0.slot))
            .cloned();
        let mut notes: Box<[_]> = kept
            .chain(
                notes
                    .into_iter()
                    .map(|note| SharedNote(self.notes.intern(note))),
            )
            .collect();
        notes.sort_by_key(|note| note.0.slot);
        self.results.intern(Results {
            evaluated: self.slots.intern(evaluated),
            notes,
        })
    }

    pub fn tidy(&mut self) {
        self.results.tidy();
        self.notes.tidy();
        self.slots.tidy();
        self.labels.tidy();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |length| {
            (0..length)
                .map(|_| random.choice(['a', 'b', 'é', '\0']).unwrap())
                .collect::<String>()
        };
        for round in 0..3000 {
            let (message, name) = (text(round % 9), text(round % 4));
            assert_eq!(Text::new(&message, &name).about(&name), message);
        }
    }

    #[test]
    fn replicas_share_results_that_name_them_until_the_last_is_gone() {
        let mut interners = Interners::default();
        let mut results = |name: &str| {
            let note = Note::miss(
                1,
                name,
                Reason::EvaluationFailed,
                &format!("{name} is wrong"),
            );
            interners.revise(&Results::default(), |_| true, vec![2], vec![note])
        };
        let (first, second) = (results("web-1"), results("web-2"));
        assert!(Arc::ptr_eq(&first, &second));
        assert_eq!(second.notes[0].0.message.about("web-2"), "web-2 is wrong");
        drop((first, second));
        interners.tidy();
        assert!(interners.notes.known.is_empty());
    }
}
