//! What the policies made of one object, stored so that replicas share it.

use std::{
    borrow::Borrow,
    collections::{HashMap, HashSet},
    hash::{Hash, Hasher},
    sync::Arc,
};

use flotilla_policy::PolicyId;
use foldhash::fast::RandomState;

use crate::{
    exceptions::Covered,
    message::{Slot, StoredMessage},
    object::{Extras, Object},
    pool,
    violation::Violation,
};

/// Both parts are sorted by slot.
#[derive(Default)]
pub struct Results {
    /// The policies that matched and gave a result.
    pub evaluated: Arc<[Slot]>,
    pub messages: Box<[Arc<StoredMessage>]>,
}

/// Equal messages are one allocation, so their addresses are compared.
impl PartialEq for Results {
    fn eq(&self, other: &Self) -> bool {
        self.evaluated == other.evaluated && self.has_same_messages(other)
    }
}

impl Eq for Results {}

impl Hash for Results {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.evaluated.hash(state);
        self.addresses().for_each(|address| address.hash(state));
    }
}

impl Results {
    pub fn has_same_messages(&self, other: &Self) -> bool {
        self.addresses().eq(other.addresses())
    }

    /// The messages that `old` lacks, whatever their enforcement. One that stands again is among them.
    pub fn without(self: &Arc<Self>, old: &Self) -> Arc<Self> {
        if old.messages.is_empty() {
            return self.clone();
        }
        let known: HashSet<_, RandomState> = old.messages.iter().map(|it| it.key()).collect();
        let new = self.messages.iter().filter(|it| !known.contains(&it.key()));
        Arc::new(Self {
            messages: new.cloned().collect(),
            ..Self::default()
        })
    }

    fn addresses(&self) -> impl Iterator<Item = *const StoredMessage> {
        self.messages.iter().map(Arc::as_ptr)
    }
}

/// Many violations, in the memory that the audit holds for them anyway.
#[derive(Clone, Default)]
pub struct Violations(Vec<(Arc<Object>, Arc<Results>)>);

impl Violations {
    pub(crate) fn push(&mut self, object: &Arc<Object>, results: &Arc<Results>) {
        if !results.messages.is_empty() {
            self.0.push((object.clone(), results.clone()));
        }
    }

    /// Adds those of `other`.
    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// Puts them into the order of their objects.
    pub fn sort(&mut self) {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
    }

    /// Whether there is none, not even one that is excepted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each violation that no exception excuses, object by object.
    pub fn iter(&self) -> impl Iterator<Item = Violation> {
        let standing = self.messages().filter(|(_, message)| message.stands());
        standing.map(|(object, message)| message.about(object))
    }

    /// The same, policy by policy, which is quicker to make and to sort. The details are null
    /// unless `has_details` asks for the policy's.
    pub fn by_policy(&self, has_details: fn(&PolicyId) -> bool) -> Vec<Violation> {
        let mut by_slot = HashMap::<_, Vec<_>, RandomState>::default();
        for (object, message) in self.messages().filter(|(_, message)| message.stands()) {
            (by_slot.entry(message.slot).or_default()).push((object, message));
        }
        let mut by_slot = Vec::from_iter(by_slot.into_values());
        by_slot.sort_by_key(|all| all[0].1.policy());
        let violation = |&(object, message): &(_, &Arc<StoredMessage>)| {
            message.violation(object, has_details(message.policy()))
        };
        pool::map_each(&by_slot.concat(), violation)
    }

    /// Each violation that an exception excuses, object by object.
    pub fn excepted(&self) -> impl Iterator<Item = Covered> {
        self.covered(false)
    }

    /// Those of [`Self::iter`] that an exception excused until it expired.
    pub fn returned(&self) -> impl Iterator<Item = Covered> {
        self.covered(true)
    }

    fn covered(&self, is_expired: bool) -> impl Iterator<Item = Covered> {
        self.messages().filter_map(move |(object, message)| {
            let exception = message.exceptions().first()?;
            (exception.is_expired == is_expired).then(|| Covered {
                violation: message.about(object),
                exception: exception.clone(),
            })
        })
    }

    fn messages(&self) -> impl Iterator<Item = (&Arc<Object>, &Arc<StoredMessage>)> {
        (self.0.iter())
            .flat_map(|(object, results)| results.messages.iter().map(move |it| (object, it)))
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

    pub fn tidy(&mut self) {
        self.known.retain(|value| Arc::strong_count(value) > 1);
        self.tidy_at = self.known.len() * 3 / 2 + 256;
        self.known.shrink_to(self.tidy_at);
    }
}

#[derive(Default)]
pub struct Interners {
    pub extras: Interner<Extras>,
    messages: Interner<StoredMessage>,
    slots: Interner<[Slot]>,
    results: Interner<Results>,
}

impl Interners {
    /// `old` without the policies that are replaced, and with these results added.
    pub fn revise(
        &mut self,
        old: &Results,
        is_replaced: impl Fn(Slot) -> bool,
        evaluated: &[Slot],
        messages: &[Arc<StoredMessage>],
    ) -> Arc<Results> {
        let kept = old.evaluated.iter().filter(|slot| !is_replaced(**slot));
        let mut evaluated = Vec::from_iter(evaluated.iter().chain(kept).copied());
        evaluated.sort_unstable();
        let kept = old.messages.iter().filter(|it| !is_replaced(it.slot));
        let added = messages.iter().map(|it| self.messages.intern(it.clone()));
        let mut messages: Box<[_]> = kept.cloned().chain(added).collect();
        messages.sort_by_key(|message| message.slot);
        self.results.intern(Results {
            evaluated: self.slots.intern(evaluated),
            messages,
        })
    }

    pub fn tidy(&mut self) {
        self.results.tidy();
        self.messages.tidy();
        self.slots.tidy();
        self.extras.tidy();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::tests::stored;

    #[test]
    fn replicas_share_results_that_name_them_until_the_last_is_gone() {
        let mut interners = Interners::default();
        let mut results = |name: &str| {
            let message = stored(&format!("{name} is wrong"), "null", name);
            interners.revise(&Results::default(), |_| true, &[2], &[message])
        };
        let (first, second) = (results("web-1"), results("web-2"));
        assert!(Arc::ptr_eq(&first, &second));
        drop((first, second));
        interners.tidy();
        assert!(interners.messages.known.is_empty());
    }
}
