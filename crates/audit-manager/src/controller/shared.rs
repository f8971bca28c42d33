//! What the parts of the controller share.

use std::{sync::Arc, time::Duration};

use audit_core::{Mode, Options};
use ctrl_common::{Backoff, Context};
use flotilla_policy::gatekeeper::EnforcementPoint;

use super::{metrics::Metrics, pod_status::PodStatusWriter, policy_status::PolicyStatuses};
use crate::{
    cli::ControllerArgs,
    cluster::{Api, add_version},
    outlets::Outlets,
    policies::{Compiler, Documents, GatekeeperKind, Policies},
};

const AFTER_CUT_OFF: Duration = Duration::from_secs(1);
pub const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(15));

/// What the audit loop and the template reconciler share.
pub struct Shared {
    pub args: Arc<ControllerArgs>,
    pub context: Context,
    pub api: Api,
    pub compiler: Compiler,
    pub metrics: Arc<Metrics>,
    pub pod_statuses: PodStatusWriter,
    pub outlets: Outlets,
    pub policy_statuses: tokio::sync::Mutex<PolicyStatuses>,
}

impl Shared {
    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.args.audit_interval.into())
    }

    pub fn options(&self) -> Options {
        Options {
            mode: Mode::Continuous,
            listed_violations: self.args.constraint_violations_limit,
            synced_only: self.args.audit_from_cache,
            time_limit: self.compiler.options.time_limit,
            counts_passes: self.outlets.wants_reports(),
        }
    }

    pub async fn load(self: &Arc<Self>, mut documents: Documents) -> anyhow::Result<Arc<Policies>> {
        add_version(&self.api, &self.compiler.sources, &mut documents).await;
        let shared = self.clone();
        let load = move || Policies::load(documents, &shared.compiler, EnforcementPoint::Audit);
        Ok(Arc::new(tokio::task::spawn_blocking(load).await?))
    }

    /// The kinds of Gatekeeper's to read, besides constraints.
    pub fn gatekeeper_kinds(&self) -> Vec<&'static GatekeeperKind> {
        self.args
            .policy
            .gatekeeper_kinds(self.outlets.wants_export())
    }

    /// Says whether the Config, ExpansionTemplates, mutators, Providers and the Connection are in force.
    pub async fn report_on_other_policies(&self, policies: &Policies) {
        let mut statuses = self.policy_statuses.lock().await;
        let problem = self.outlets.export_problem();
        statuses
            .update(&self.api, &self.pod_statuses, policies, problem)
            .await;
    }

    /// Waits to be elected, and returns when `work` is cut off or that term is over.
    pub async fn during_term(&self, work: impl Future<Output = ()>) {
        let term = self.context.elected().await;
        match term.run(work).await {
            Some(()) => term.ended().await,
            // A fence can close for a moment in a term that goes on.
            None => drop(tokio::time::timeout(AFTER_CUT_OFF, term.ended()).await),
        }
    }
}
