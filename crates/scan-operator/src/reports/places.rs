//! Shares the limited number of Reports out among namespaces.

use std::collections::{HashMap, HashSet};

use ctrl_common::Key;
use jiff::Timestamp;

/// The schedules, given with their times of creation, that get none of the `places`.
///
/// Namespaces take turns, each with its oldest schedule first, so that none can crowd another out.
/// Every replica comes to the same result.
pub fn left_out(mut schedules: Vec<(Option<Timestamp>, Key)>, places: usize) -> HashSet<Key> {
    if schedules.len() <= places {
        return HashSet::new();
    }
    schedules.sort();
    let mut taken = HashMap::<_, usize>::new();
    let mut turns = Vec::from_iter(schedules.iter().map(|(_, key)| {
        let turn = taken.entry(key.namespace()).or_default();
        *turn += 1;
        (*turn, key)
    }));
    turns.sort_by_key(|(turn, _)| *turn);
    turns[places..]
        .iter()
        .map(|(_, key)| (*key).clone())
        .collect()
}
