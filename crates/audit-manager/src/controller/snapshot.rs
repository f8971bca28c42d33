//! The policies as read at one moment, and this pod's report on whether each constraint loaded.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::Context as _;
use policy_engine::PolicyId;
use serde_json::Value;

use super::{
    pod_status::{PodStatus, Subject},
    shared::Shared,
};
use crate::{
    cluster::{self, ApiError},
    policies::Policies,
};

pub struct Snapshot<'a> {
    shared: &'a Shared,
    pub policies: Arc<Policies>,
    pod_statuses: PodStatuses,
}

enum PodStatuses {
    Listed(Vec<Value>),
    NotServed,
    /// They could not be listed, or no constraint could be tried. What stands is left alone.
    Unknown,
}

impl<'a> Snapshot<'a> {
    pub async fn read(shared: &'a Arc<Shared>) -> anyhow::Result<Self> {
        let Shared {
            args,
            api,
            reporter,
            ..
        } = shared.as_ref();
        let (documents, listed) = tokio::join!(
            cluster::read_documents(api, &args.policy.gatekeeper_namespace, shared.sources()),
            reporter.list(api, Subject::Constraint),
        );
        let mut documents = documents.context("cannot read the policies")?;
        documents.relisted = Some(Instant::now());
        let policies = shared.load(documents).await?;
        let listed = listed
            .inspect_err(|error| tracing::warn!("cannot list the ConstraintPodStatuses: {error}"));
        Ok(Self::new(shared, policies, listed))
    }

    /// `listed` are the ConstraintPodStatuses, or `None` if the cluster lacks their CRD.
    pub fn new<E>(
        shared: &'a Shared,
        policies: Arc<Policies>,
        listed: Result<Option<Vec<Value>>, E>,
    ) -> Self {
        let pod_statuses = match listed {
            Ok(listed) if !policies.is_blocked => {
                listed.map_or(PodStatuses::NotServed, PodStatuses::Listed)
            }
            _ => PodStatuses::Unknown,
        };
        Self {
            shared,
            policies,
            pod_statuses,
        }
    }

    /// The `status.byPod` of the constraints for which that is ours to fill.
    pub fn by_pod(&self) -> BTreeMap<PolicyId, Value> {
        let listed = match &self.pod_statuses {
            PodStatuses::Listed(listed) => listed.as_slice(),
            PodStatuses::NotServed => &[],
            PodStatuses::Unknown => return BTreeMap::new(),
        };
        let by_pod = |id: &PolicyId| {
            let by_pod = self
                .shared
                .reporter
                .by_pod(&self.own_status(id, listed), listed.iter());
            Some((id.clone(), by_pod?))
        };
        self.policies
            .documents
            .constraints
            .keys()
            .filter_map(by_pod)
            .collect()
    }

    /// Brings our PodStatus objects up to date, and tells whether that worked.
    pub async fn publish(&self, of_templates: Vec<Value>) -> bool {
        self.shared.report_on_other_policies(&self.policies).await;
        let PodStatuses::Listed(listed) = &self.pod_statuses else {
            return true;
        };
        let outcome = self.try_publish(listed, &of_templates).await;
        // A conflict only means that `listed` was a moment too old.
        if let Some(error) = outcome
            .as_ref()
            .err()
            .filter(|error| error.code() != Some(409))
        {
            tracing::warn!("cannot update this pod's PodStatus objects: {error}");
        }
        outcome.is_ok()
    }

    async fn try_publish(&self, listed: &[Value], of_templates: &[Value]) -> Result<(), ApiError> {
        let (Shared { api, reporter, .. }, documents) = (self.shared, &self.policies.documents);
        let mut outcome = Ok(());
        for id in documents.constraints.keys() {
            outcome = outcome.and(
                reporter
                    .publish(api, &self.own_status(id, listed), listed.iter())
                    .await,
            );
        }
        // What could not be read may still exist.
        if documents.missed.is_empty() {
            reporter
                .tidy(
                    api,
                    Subject::Constraint,
                    listed,
                    documents.constraints.values(),
                )
                .await?;
            reporter
                .tidy(
                    api,
                    Subject::Template,
                    of_templates,
                    documents.templates.values(),
                )
                .await?;
        }
        outcome
    }

    fn own_status(&self, id: &PolicyId, listed: &[Value]) -> PodStatus {
        let reporter = &self.shared.reporter;
        let error = self
            .policies
            .refused
            .get(id)
            .map(|problem| ("ingest_error", problem.clone()));
        reporter.describe(
            Subject::Constraint,
            &self.policies.documents.constraints[id].value,
            error,
            reporter.duties(listed.iter()),
        )
    }
}
