//! How many objects pass each policy, by namespace.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_policy::PolicyId;

use crate::{message::Slot, results::Results};

/// By namespace, with `""` for what is in none, the objects on which each policy found nothing.
pub type Passes = BTreeMap<String, BTreeMap<Arc<PolicyId>, u64>>;

/// The running counts. None of them is 0.
#[derive(Default)]
pub struct PassCounts(pub BTreeMap<String, BTreeMap<Slot, i64>>);

impl PassCounts {
    /// Counts one object's results. A `sign` of -1 takes them back.
    pub fn count(&mut self, namespace: &str, results: &Results, sign: i64) {
        if results.evaluated.is_empty() {
            return;
        }
        let counts = self.0.entry(namespace.to_owned()).or_default();
        for slot in results.evaluated.iter() {
            if (results.messages.binary_search_by_key(slot, |it| it.slot)).is_err() {
                let count = counts.entry(*slot).or_default();
                *count += sign;
                if *count == 0 {
                    counts.remove(slot);
                }
            }
        }
        if counts.is_empty() {
            self.0.remove(namespace);
        }
    }
}
