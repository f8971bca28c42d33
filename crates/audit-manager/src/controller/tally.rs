//! Counts each constraint's violations and keeps the few that its status lists.

use std::collections::BinaryHeap;

use parking_lot::Mutex;
use policy_engine::ObjectRef;

use crate::text::cut_message;

/// Ordered as Gatekeeper orders them: by object, then by message.
pub type Listed = (ObjectRef, String);

#[derive(Default)]
struct Entry {
    total: u64,
    smallest: BinaryHeap<Listed>,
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

    pub fn add(&self, constraint: usize, object: &ObjectRef, message: &str) {
        let message = cut_message(message);
        let mut entry = self.entries[constraint].lock();
        entry.total += 1;
        if entry.smallest.len() == self.limit {
            if entry
                .smallest
                .peek()
                .is_none_or(|largest| (&largest.0, largest.1.as_str()) <= (object, &message))
            {
                return;
            }
            entry.smallest.pop();
        }
        entry.smallest.push((object.clone(), message.into_owned()));
    }

    /// The total, and the smallest violations with the largest of them first.
    pub fn of(&self, constraint: usize) -> (u64, Vec<Listed>) {
        let entry = self.entries[constraint].lock();
        (
            entry.total,
            entry
                .smallest
                .clone()
                .into_sorted_vec()
                .into_iter()
                .rev()
                .collect(),
        )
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
                )
            };
            let mut all: Vec<Listed> = (0..60).map(|_| violation()).collect();
            let tally = Tally::new(1, limit);
            all.iter()
                .for_each(|(object, message)| tally.add(0, object, message));

            all.sort_by_key(
                |(
                    ObjectRef {
                        gvk,
                        namespace,
                        name,
                    },
                    message,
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
            assert_eq!(
                tally.of(0),
                (60, all.into_iter().take(limit).rev().collect())
            );
        }
    }
}
