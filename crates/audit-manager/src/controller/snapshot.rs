//! The policies as read at one moment, and this pod's report on whether each constraint loaded.

use std::sync::Arc;

use anyhow::Context as _;
use policy_engine::EnforcementPoint;
use serde_json::Value;

use super::{
    Shared,
    pod_status::{PodStatus, Subject},
};
use crate::{
    cluster::{self, ApiError},
    policies::{ConstraintId, Documents, Policies},
};

pub struct Snapshot<'a> {
    shared: &'a Shared,
    pub documents: Arc<Documents>,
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
            cluster::read_documents(
                api,
                &args.policy.gatekeeper_namespace,
                args.policy.enable_generator_resource_expansion
            ),
            reporter.list(api, Subject::Constraint),
        );
        let documents = Arc::new(documents.context("cannot read the policies")?);
        let load = {
            let (shared, documents) = (shared.clone(), documents.clone());
            move || Policies::load(&documents, &shared.compiler, EnforcementPoint::Audit)
        };
        let policies = Arc::new(tokio::task::spawn_blocking(load).await?);
        let pod_statuses = match listed {
            Err(error) => {
                tracing::warn!("cannot list the ConstraintPodStatuses: {error}");
                PodStatuses::Unknown
            }
            _ if policies.is_blocked => PodStatuses::Unknown,
            Ok(listed) => listed.map_or(PodStatuses::NotServed, PodStatuses::Listed),
        };
        Ok(Self {
            shared,
            documents,
            policies,
            pod_statuses,
        })
    }

    /// The constraint's `status.byPod`, or `None` if it is to be left alone.
    pub fn by_pod(&self, id: &ConstraintId) -> Option<Value> {
        let listed = match &self.pod_statuses {
            PodStatuses::Listed(listed) => listed.as_slice(),
            PodStatuses::NotServed => &[],
            PodStatuses::Unknown => return None,
        };
        self.shared
            .reporter
            .by_pod(&self.own_status(id, listed), listed.iter())
    }

    /// Brings our PodStatus objects up to date. The next snapshot mends what fails.
    pub async fn publish(&self) {
        if let PodStatuses::Listed(listed) = &self.pod_statuses
            && let Err(error) = self.try_publish(listed).await
        {
            tracing::warn!("cannot update this pod's PodStatus objects: {error}");
        }
    }

    async fn try_publish(&self, listed: &[Value]) -> Result<(), ApiError> {
        let (Shared { api, reporter, .. }, documents) = (self.shared, &self.documents);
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
            let listed = reporter
                .list(api, Subject::Template)
                .await?
                .unwrap_or_default();
            reporter
                .tidy(
                    api,
                    Subject::Template,
                    &listed,
                    documents.templates.values(),
                )
                .await?;
        }
        outcome
    }

    fn own_status(&self, id: &ConstraintId, listed: &[Value]) -> PodStatus {
        let reporter = &self.shared.reporter;
        let error = self
            .policies
            .refused
            .get(id)
            .map(|problem| ("ingest_error", problem.clone()));
        reporter.describe(
            Subject::Constraint,
            &self.documents.constraints[id].value,
            error,
            reporter.duties(listed.iter()),
        )
    }
}
