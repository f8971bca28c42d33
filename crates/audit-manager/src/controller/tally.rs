//! Counts each constraint's violations and keeps the few that its status lists.

use std::{
    collections::{BTreeMap, BinaryHeap},
    sync::Arc,
};

use parking_lot::Mutex;
use policy_engine::ObjectRef;

use crate::text::cut_message;

/// Ordered as Gatekeeper orders them: by object, then by message, then by the action that an
/// ExpansionTemplate sets.
pub type Listed = (ObjectRef, String, Option<Arc<str>>);

/// One constraint's violations.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Count {
    pub total: u64,
    /// The smallest, with the largest of them first.
    pub listed: Vec<Listed>,
    /// By action, those for which an ExpansionTemplate sets it.
    pub overridden: BTreeMap<Arc<str>, u64>,
}

#[derive(Default)]
struct Entry {
    total: u64,
    smallest: BinaryHeap<Listed>,
    overridden: BTreeMap<Arc<str>, u64>,
}

pub struct Tally {
    entries: Vec<Mutex<Entry>>,
    limit: usize,
}

impl Tally {
    pub fn new(constraints: usize, limit: usize) -> Self {
        Self {
            entries: (0..constraints).map(|_| Mutex::default()).collect(),
            limit,
        }
    }

    pub fn add(
        &self,
        constraint: usize,
        object: &ObjectRef,
        message: &str,
        action: Option<&Arc<str>>,
    ) {
        let message = cut_message(message);
        let mut entry = self.entries[constraint].lock();
        entry.total += 1;
        if let Some(action) = action {
            *entry.overridden.entry(action.clone()).or_default() += 1;
        }
        if entry.smallest.len() == self.limit {
            if entry.smallest.peek().is_none_or(|largest| {
                (&largest.0, largest.1.as_str(), largest.2.as_ref()) <= (object, &message, action)
            }) {
                return;
            }
            entry.smallest.pop();
        }
        entry
            .smallest
            .push((object.clone(), message.into_owned(), action.cloned()));
    }

    pub fn of(&self, constraint: usize) -> Count {
        let entry = self.entries[constraint].lock();
        let mut listed = entry.smallest.clone().into_sorted_vec();
        listed.reverse();
        Count {
            total: entry.total,
            listed,
            overridden: entry.overridden.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use policy_engine::Gvk;

    use super::*;

    #[test]
    fn it_keeps_the_smallest_in_descending_order_whatever_the_arrival() {
        let mut random = fastrand::Rng::with_seed(1);
        for limit in [0, 1, 5, 100] {
            let mut word = || random.choice(["", "a", "B", "ab"]).unwrap().to_owned();
            let mut violation = || {
                (
                    ObjectRef {
                        gvk: Gvk {
                            group: word(),
                            version: word(),
                            kind: word(),
                        },
                        namespace: word(),
                        name: word(),
                    },
                    word(),
                    None,
                )
            };
            let mut all: Vec<Listed> = (0..60).map(|_| violation()).collect();
            let tally = Tally::new(1, limit);
            all.iter()
                .for_each(|(object, message, _)| tally.add(0, object, message, None));

            all.sort_by_key(
                |(
                    ObjectRef {
                        gvk,
                        namespace,
                        name,
                    },
                    message,
                    _,
                )| {
                    [
                        &gvk.group,
                        &gvk.version,
                        &gvk.kind,
                        namespace,
                        name,
                        message,
                    ]
                    .map(Clone::clone)
                },
            );
            let Count { total, listed, .. } = tally.of(0);
            assert_eq!(
                (total, listed),
                (60, all.into_iter().take(limit).rev().collect())
            );
        }
    }
}
