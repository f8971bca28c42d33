//! One constraint's running totals.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    identity::Identity,
    results::{Note, Slot},
};
use crate::{
    coverage::{Reason, Work},
    evaluation::Waste,
};

/// How many offenders are kept beyond those that a status lists. That many must go before the
/// objects are searched for the next.
const SPARE_OFFENDERS: usize = 256;
/// A constraint that keeps hitting limits holds up the others, so it is tried ever more rarely.
const MOST_INTERVALS_BETWEEN_RETRIES: u32 = 32;

pub struct Account {
    pub slot: Slot,
    /// The Namespaces or the inventory that it reads are not there, so it is not evaluated.
    pub is_waiting: bool,
    pub evaluated: i64,
    pub violations: i64,
    /// The violations for which an ExpansionTemplate sets the action.
    pub overridden: BTreeMap<Arc<str>, i64>,
    pub offenders: Smallest<Arc<Identity>>,
    pub misses: BTreeMap<Reason, BTreeSet<Arc<Identity>>>,
    /// Since it was last reported.
    pub work: Work,
    pub waste: Waste,
    intervals_with_waste: u32,
}

impl Account {
    pub fn new(slot: Slot, listed: usize) -> Self {
        Self {
            slot,
            is_waiting: false,
            evaluated: 0,
            violations: 0,
            overridden: BTreeMap::new(),
            offenders: Smallest::new(listed, SPARE_OFFENDERS),
            misses: BTreeMap::new(),
            work: Work::default(),
            waste: Waste::default(),
            intervals_with_waste: 0,
        }
    }

    /// `sign` is 1 to enter a note, and -1 to take it back with all others on its object.
    pub fn book(&mut self, object: &Arc<Identity>, note: &Note, sign: i64) {
        if let Some(reason) = note.miss {
            let missed = self.misses.entry(reason).or_default();
            if sign > 0 {
                missed.insert(object.clone())
            } else {
                missed.remove(object)
            };
            return;
        }
        self.violations += sign;
        if let Some(action) = &note.action {
            *self.overridden.entry(action.clone()).or_default() += sign;
        }
        if sign > 0 {
            self.offenders.insert(object)
        } else {
            self.offenders.remove(object)
        }
    }

    pub fn forgive(&mut self) {
        (self.waste, self.intervals_with_waste) = (Waste::default(), 0);
    }

    /// Called each interval. Tells whether what ended at a limit is to be tried again now.
    pub fn is_due_for_retry(&mut self) -> bool {
        if self.waste.time().is_zero() {
            self.intervals_with_waste = 0;
            return false;
        }
        self.intervals_with_waste += 1;
        let is_due = self.intervals_with_waste.is_power_of_two()
            || self
                .intervals_with_waste
                .is_multiple_of(MOST_INTERVALS_BETWEEN_RETRIES);
        if is_due {
            self.waste = Waste::default();
        }
        is_due
    }
}

/// The smallest members of a changing set that is too large to hold.
pub struct Smallest<T> {
    kept: BTreeSet<T>,
    /// Every member below it is kept. `None` if all are.
    bound: Option<T>,
    wanted: usize,
    spare: usize,
}

impl<T: Ord + Clone> Smallest<T> {
    fn new(wanted: usize, spare: usize) -> Self {
        Self {
            kept: BTreeSet::new(),
            bound: None,
            wanted,
            spare,
        }
    }

    fn insert(&mut self, member: &T) {
        if self.bound.as_ref().is_none_or(|bound| member < bound) {
            self.kept.insert(member.clone());
            if self.kept.len() > self.wanted.saturating_add(self.spare) {
                self.bound = self.kept.pop_last();
            }
        }
    }

    fn remove(&mut self, member: &T) {
        self.kept.remove(member);
    }

    /// In ascending order. It goes through `members`, which must ascend, only when it has run short.
    pub fn wanted<'a>(&mut self, members: impl Iterator<Item = &'a T>) -> impl Iterator<Item = &T>
    where
        T: 'a,
    {
        if self.kept.len() < self.wanted && self.bound.take().is_some() {
            members
                .take(self.wanted + self.spare + 1)
                .for_each(|member| self.insert(member));
        }
        self.kept.iter().take(self.wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_are_right_after_any_changes_and_seldom_searched_for() {
        let mut random = fastrand::Rng::with_seed(1);
        for wanted in [0, 1, 5] {
            let (mut smallest, mut members, mut searches) =
                (Smallest::new(wanted, 8), BTreeSet::new(), 0);
            for step in 0..4000 {
                let member = random.u8(..60);
                // It fills and drains in turn.
                if random.u8(..10) < [9, 1][step / 200 % 2] {
                    members.insert(member);
                    smallest.insert(&member);
                } else {
                    members.remove(&member);
                    smallest.remove(&member);
                }
                let mut searched = false;
                let found: Vec<_> = smallest
                    .wanted(members.iter().inspect(|_| searched = true))
                    .copied()
                    .collect();
                assert!(found.iter().eq(members.iter().take(wanted)));
                searches += usize::from(searched);
            }
            assert!(
                searches < 40 && (searches > 0) == (wanted > 0),
                "{searches}"
            );
        }
    }
}
