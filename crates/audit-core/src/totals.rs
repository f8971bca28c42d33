//! One policy's running totals.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_policy::{Failure, FailureKind, PolicyId, Work};

use crate::{
    coverage::{Gap, Reason},
    message::StoredMessage,
    object::Object,
    results::Results,
    smallest::Smallest,
};

/// How many objects with violations are kept beyond those that a summary lists.
const SPARE_OBJECTS: usize = 256;
const NAMED_NAMESPACES: usize = 20;

/// Why a policy has no result for an object.
#[derive(Debug, Clone, PartialEq)]
pub struct Miss {
    /// The reason of the gap that this leaves.
    pub reason: Reason,
    /// One line.
    pub cause: Arc<str>,
}

impl From<Failure> for Miss {
    fn from(failure: Failure) -> Self {
        let reason = match failure.kind {
            FailureKind::Limit | FailureKind::Error => Reason::EvaluationFailed,
            FailureKind::Namespace => Reason::NamespaceUnavailable,
            FailureKind::Expansion => Reason::ExpansionFailed,
            FailureKind::Provider => Reason::ProviderUnavailable,
        };
        Self {
            reason,
            cause: failure.message.into(),
        }
    }
}

pub struct Totals {
    pub evaluated: i64,
    pub by_action: BTreeMap<String, i64>,
    /// By the name of an exception, how many messages it covers, or did until it expired.
    pub by_exception: BTreeMap<String, i64>,
    /// The first objects that have a violation which stands.
    pub violators: Smallest<Arc<Object>, Arc<Results>>,
    pub misses: BTreeMap<Arc<Object>, Miss>,
    /// The example for a stopped policy, whose objects may all have been skipped since.
    last_failure: Option<(Arc<Object>, Arc<str>)>,
    /// Since the last summary.
    pub work: Work,
}

impl Totals {
    pub fn new(listed: usize) -> Self {
        Self {
            evaluated: 0,
            by_action: BTreeMap::new(),
            by_exception: BTreeMap::new(),
            violators: Smallest::new(listed, SPARE_OBJECTS),
            misses: BTreeMap::new(),
            last_failure: None,
            work: Work::default(),
        }
    }

    /// Counts this policy's `messages` among an object's `results`. A `sign` of -1 takes them back.
    pub fn count(
        &mut self,
        object: &Arc<Object>,
        results: &Arc<Results>,
        messages: &[Arc<StoredMessage>],
        sign: i64,
    ) {
        let add = |counts: &mut BTreeMap<String, i64>, key: &String| match counts.get_mut(key) {
            Some(count) => *count += sign,
            None => drop(counts.insert(key.clone(), sign)),
        };
        let mut any_stands = false;
        for message in messages {
            if message.stands() {
                any_stands = true;
                add(&mut self.by_action, &message.enforcement.action);
            }
            for exception in message.exceptions() {
                add(&mut self.by_exception, &exception.name);
                // An exception that is gone must leave nothing behind.
                if self.by_exception[&exception.name] == 0 {
                    self.by_exception.remove(&exception.name);
                }
            }
        }
        match sign {
            1 if any_stands => self.violators.insert(object, results),
            _ => self.violators.remove(object),
        }
    }

    pub fn add_miss(&mut self, object: &Arc<Object>, miss: Miss) {
        if miss.reason == Reason::EvaluationFailed {
            self.last_failure = Some((object.clone(), miss.cause.clone()));
        }
        self.misses.insert(object.clone(), miss);
    }

    /// A gap for each reason, with one example, as a broken policy fails alike on many objects.
    pub fn gaps(&self, id: &PolicyId, is_stopped: bool) -> Vec<Gap> {
        let (mut by_reason, mut namespaces) = (BTreeMap::new(), BTreeSet::new());
        for (object, miss) in &self.misses {
            let first = || (0, format!("{object}: {}", miss.cause));
            by_reason.entry(miss.reason).or_insert_with(first).0 += 1;
            namespaces
                .extend((miss.reason == Reason::NamespaceUnavailable).then(|| object.namespace()));
        }
        let skipped = by_reason.remove(&Reason::PolicyStopped);
        let skipped = skipped.map(|(count, example)| match &self.last_failure {
            Some((object, cause)) => (count, format!("{object}: {cause}")),
            None => (count, example),
        });
        let stopped = (is_stopped || skipped.is_some())
            .then(|| by_reason.remove(&Reason::EvaluationFailed).or(skipped))
            .flatten()
            .map(|(_, example)| {
                let message = format!("stopped, as it keeps hitting limits, such as on {example}");
                (Reason::PolicyStopped, message)
            });
        let others = by_reason.into_iter().map(|(reason, missed)| match missed {
            (_, example) if reason == Reason::NamespaceUnavailable && namespaces.len() > 1 => {
                let named = Vec::from_iter(namespaces.iter().copied().take(NAMED_NAMESPACES));
                let more = if named.len() < namespaces.len() {
                    ", ..."
                } else {
                    ""
                };
                let places = format!("{}{more}", named.join(", "));
                (
                    reason,
                    format!("not evaluated in the namespaces {places}, such as on {example}"),
                )
            }
            (1, example) => (reason, format!("not evaluated on {example}")),
            (count, example) => (
                reason,
                format!("not evaluated on {count} objects, such as {example}"),
            ),
        });
        let gap = |(reason, message)| Gap::new(reason, id, message).affecting([id]);
        stopped.into_iter().chain(others).map(gap).collect()
    }
}

#[cfg(test)]
mod tests {
    use flotilla_policy::Gvk;

    use super::*;

    #[test]
    fn a_stopped_policy_keeps_its_cause_when_the_failed_object_is_skipped() {
        let object = Arc::new(Object::key(&Arc::new(Gvk::new("v1", "Pod")), "shop", "web"));
        let mut totals = Totals::new(1);
        for (reason, cause) in [
            (Reason::EvaluationFailed, "line 4"),
            (Reason::PolicyStopped, "skipped"),
        ] {
            let cause = cause.into();
            totals.add_miss(&object, Miss { reason, cause });
            let gaps = totals.gaps(&PolicyId::new("Spin", "all"), true);
            assert!(gaps[0].message.ends_with("shop/web: line 4"), "{gaps:?}");
        }
    }
}
