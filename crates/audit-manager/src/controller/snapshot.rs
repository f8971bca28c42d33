//! The policies as read at one moment, and this pod's report on whether each constraint loaded.

use std::{sync::Arc, time::Instant};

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

/// Policy documents, and what they came to.
#[derive(Clone, Default)]
pub struct Loaded {
    pub documents: Arc<Documents>,
    pub policies: Arc<Policies>,
}

impl Loaded {
    pub(super) async fn new(shared: &Arc<Shared>, documents: Documents) -> anyhow::Result<Self> {
        let shared = shared.clone();
        let load = move || Self {
            policies: Arc::new(Policies::load(
                &documents,
                &shared.compiler,
                EnforcementPoint::Audit,
            )),
            documents: Arc::new(documents),
        };
        Ok(tokio::task::spawn_blocking(load).await?)
    }
}

pub struct Snapshot<'a> {
    shared: &'a Shared,
    pub loaded: Loaded,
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
            cluster::read_sources(api, &args.policy.gatekeeper_namespace, shared.sources()),
            reporter.list(api, Subject::Constraint),
        );
        let mut documents = documents.context("cannot read the policies")?;
        documents.relisted = Some(Instant::now());
        let loaded = Loaded::new(shared, documents).await?;
        let listed = listed
            .inspect_err(|error| tracing::warn!("cannot list the ConstraintPodStatuses: {error}"));
        Ok(Self::new(shared, loaded, listed))
    }

    /// `listed` are the ConstraintPodStatuses, or `None` if the cluster lacks their CRD.
    pub fn new<E>(
        shared: &'a Shared,
        loaded: Loaded,
        listed: Result<Option<Vec<Value>>, E>,
    ) -> Self {
        let pod_statuses = match listed {
            Ok(listed) if !loaded.policies.is_blocked => {
                listed.map_or(PodStatuses::NotServed, PodStatuses::Listed)
            }
            _ => PodStatuses::Unknown,
        };
        Self {
            shared,
            loaded,
            pod_statuses,
        }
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

    /// Brings our PodStatus objects up to date, and tells whether that worked.
    pub async fn publish(&self, of_templates: Vec<Value>) -> bool {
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
        let (Shared { api, reporter, .. }, documents) = (self.shared, &self.loaded.documents);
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

    fn own_status(&self, id: &ConstraintId, listed: &[Value]) -> PodStatus {
        let reporter = &self.shared.reporter;
        let error = self
            .loaded
            .policies
            .refused
            .get(id)
            .map(|problem| ("ingest_error", problem.clone()));
        reporter.describe(
            Subject::Constraint,
            &self.loaded.documents.constraints[id].value,
            error,
            reporter.duties(listed.iter()),
        )
    }
}
