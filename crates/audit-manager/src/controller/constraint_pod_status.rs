//! This pod's report on whether each constraint loaded.

use std::collections::BTreeMap;

use flotilla_policy::PolicyId;
use serde_json::Value;

use super::{
    pod_status::{Listing, PodStatus, PodStatusWriter, StatusKind},
    shared::Shared,
};
use crate::{
    cluster::ApiError,
    policies::{Policies, Role},
};

/// The `status.byPod` of the constraints for which that is ours to fill.
pub fn by_pod(
    shared: &Shared,
    policies: &Policies,
    listing: &Listing,
) -> BTreeMap<PolicyId, Value> {
    if policies.is_blocked || matches!(listing, Listing::Unknown) {
        return BTreeMap::new();
    }
    describe(&shared.pod_statuses, policies, listing)
        .filter_map(|(id, own)| Some((id.clone(), own.by_pod(listing.objects())?)))
        .collect()
}

/// Brings our PodStatus objects up to date, and tells whether that worked.
pub async fn publish(
    shared: &Shared,
    policies: &Policies,
    of_constraints: &Listing,
    of_templates: &Listing,
) -> bool {
    shared.report_on_other_policies(policies).await;
    // If no constraint could be tried, what stands is left alone.
    let is_off = !shared.args.policy.reads(Role::Constraint);
    if is_off || policies.is_blocked || !matches!(of_constraints, Listing::Listed(_)) {
        return true;
    }
    let (writer, documents) = (&shared.pod_statuses, &policies.documents);
    let write = async {
        let mut written: Result<(), ApiError> = Ok(());
        for (_, own) in describe(writer, policies, of_constraints) {
            written = written.and(writer.publish(own, of_constraints).await);
        }
        // What could not be read may still exist.
        if documents.missed.is_empty() {
            let (constraints, templates) =
                (documents.constraints.values(), documents.templates.values());
            writer
                .tidy(StatusKind::Constraint, of_constraints, constraints)
                .await?;
            writer
                .tidy(StatusKind::Template, of_templates, templates)
                .await?;
        }
        written
    };
    let Err(error) = write.await else {
        return true;
    };
    // A conflict only means that the listing was a moment too old.
    if !error.is_conflict() {
        tracing::warn!("cannot update this pod's PodStatus objects: {error}");
    }
    false
}

fn describe<'a>(
    writer: &'a PodStatusWriter,
    policies: &'a Policies,
    listing: &Listing,
) -> impl Iterator<Item = (&'a PolicyId, PodStatus)> {
    let duties = writer.duties(listing.objects());
    let constraints = policies.documents.constraints.iter();
    constraints.map(move |(id, document)| {
        let error = policies
            .refused
            .get(id)
            .map(|problem| ("ingest_error", problem.clone()));
        let own = writer.describe(StatusKind::Constraint, &document.value, error, duties);
        (id, own)
    })
}
