//! What an audit found for each report, first as digests, then in full for the few that changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::Wrapping,
};

use serde_json::Value;

use super::{
    entry::{Digest, Entry, object_key},
    store::{MANAGER, MANAGER_LABEL, REPORT_GROUP},
};
use crate::{
    controller::{Record, Standing},
    coverage::Reason,
    policies::ConstraintId,
};

/// One report, which may have several parts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReportId {
    /// Empty for a ClusterPolicyReport.
    pub namespace: String,
    pub constraint: ConstraintId,
}

#[derive(Default)]
pub struct Found {
    pub digest: Digest,
    pub count: usize,
    /// The keys of the objects that could not be evaluated. Their old results stay.
    pub missed: BTreeSet<u64>,
}

/// The UID of a constraint, or `""` if it is gone.
pub fn owner_of<'a>(standing: &'a Standing, constraint: &ConstraintId) -> &'a str {
    let document = standing.documents.constraints.get(constraint);
    document
        .and_then(|document| document.value["metadata"]["uid"].as_str())
        .unwrap_or_default()
}

/// Whether the audit can speak for this report, apart from single objects.
pub fn covers(standing: &Standing, id: &ReportId) -> bool {
    use Reason::*;
    let (documents, policies) = (&standing.documents, &standing.policies);
    let is_in_scope =
        (standing.namespaces.as_ref()).is_none_or(|names| names.contains(&id.namespace));
    let has_run = match policies.ids.binary_search(&id.constraint) {
        Ok(_) => standing.coverage.gaps_of(&id.constraint).all(|gap| {
            matches!(
                gap.reason,
                EvaluationFailed
                    | ObjectUnreadable
                    | NamespaceUnavailable
                    | ExpansionFailed
                    | TemplateOutdated
            )
        }),
        // A deleted constraint has no violations. One that is invalid or unread may have.
        Err(_) => {
            !documents.constraints.contains_key(&id.constraint) && documents.missed.is_empty()
        }
    };
    is_in_scope && has_run && !policies.is_blocked
}

pub fn survey(standing: &Standing) -> BTreeMap<ReportId, Found> {
    let ids = &standing.policies.ids;
    let owners: Vec<_> = ids.iter().map(|id| owner_of(standing, id)).collect();
    let mut by_place: HashMap<(String, usize), Found> = HashMap::new();
    standing.for_each(|record| {
        if !is_about_our_report(record) {
            let enforcement = standing
                .policies
                .enforcement(record.constraint, record.action);
            let found = by_place
                .entry((record.object.namespace.clone(), record.constraint))
                .or_default();
            found.digest += Entry::of(record, &enforcement).digest(owners[record.constraint]);
            found.count += 1;
        }
    });
    standing.for_each_miss(|constraint, object| {
        let found = by_place
            .entry((object.namespace.clone(), constraint))
            .or_default();
        found.missed.insert(object_key(object));
    });
    let name = |((namespace, constraint), found): ((String, usize), Found)| {
        let constraint = ids[constraint].clone();
        (
            ReportId {
                namespace,
                constraint,
            },
            found,
        )
    };
    by_place.into_iter().map(name).collect()
}

/// The entries of each of these reports.
pub fn collect(standing: &Standing, reports: &[ReportId]) -> Vec<Vec<Entry<'static>>> {
    let mut places: HashMap<&str, HashMap<usize, usize>> = HashMap::new();
    for (place, id) in reports.iter().enumerate() {
        if let Ok(constraint) = standing.policies.ids.binary_search(&id.constraint) {
            places
                .entry(&id.namespace)
                .or_default()
                .insert(constraint, place);
        }
    }
    let mut entries = vec![Vec::new(); reports.len()];
    standing.for_each(|record| {
        if let Some(places) = places.get(record.object.namespace.as_str())
            && let Some(place) = places.get(&record.constraint)
            && !is_about_our_report(record)
        {
            let enforcement = standing
                .policies
                .enforcement(record.constraint, record.action);
            entries[*place].push(Entry::of(record, &enforcement).into_owned());
        }
    });
    entries
}

impl Found {
    /// It differs if the results do, or the objects that were missed.
    pub fn fingerprint(&self) -> Digest {
        self.digest + Wrapping(super::entry::hash(&self.missed))
    }
}

/// Under a constraint on all kinds, a report would otherwise keep itself alive.
fn is_about_our_report(record: &Record) -> bool {
    record.object.gvk.group == REPORT_GROUP
        && serde_json::from_str::<Value>(record.labels)
            .is_ok_and(|labels| labels[MANAGER_LABEL] == MANAGER)
}
