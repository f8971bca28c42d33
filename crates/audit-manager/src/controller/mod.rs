//! The controller: audits the cluster and, where no Gatekeeper does, looks after the templates.

mod auditor;
mod crds;
mod events;
mod herald;
mod journal;
mod ledger;
mod metrics;
mod pod_status;
mod policy_status;
mod rivals;
mod series;
mod snapshot;
mod standing;
mod status;
mod tally;
mod templates;
mod watching;
mod writer;

use std::{process::ExitCode, sync::Arc, time::Duration};

use auditor::{Auditor, audit_for_ever};
use ctrl_common::{Backoff, Context, Need};
use metrics::Metrics;
use pod_status::{Duties, Reporter};
use policy_engine::EnforcementPoint;
use policy_status::PolicyStatuses;
use snapshot::Loaded;
pub use standing::{Record, Standing};

use crate::{
    cli::{AuditMode, ControllerArgs, Operation},
    cluster::{Api, Scope, templates_resource},
    outlets::Outlets,
    policies::{Compiler, Source},
};

/// The version that logs and Events name.
pub const CONSTRAINT_VERSION: &str = "v1beta1";
const AFTER_CUT_OFF: Duration = Duration::from_secs(1);
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(15));

/// What the audit loop and the template reconciler share.
struct Shared {
    args: Arc<ControllerArgs>,
    context: Context,
    api: Api,
    compiler: Compiler,
    metrics: Arc<Metrics>,
    reporter: Reporter,
    outlets: Outlets,
    policy_statuses: tokio::sync::Mutex<PolicyStatuses>,
}

impl Shared {
    fn interval(&self) -> Duration {
        Duration::from_secs(self.args.audit_interval.into())
    }

    fn scope(&self) -> Scope {
        Scope {
            page_size: self.args.policy.audit_chunk_size,
            synced_only: self.args.audit_from_cache,
        }
    }

    /// The kinds of policy document to read, besides constraints.
    fn sources(&self) -> Vec<&'static Source> {
        Source::all(
            self.args.policy.enable_generator_resource_expansion,
            self.outlets.wants_export(),
        )
        .collect()
    }

    /// Says whether the Config, ExpansionTemplates, mutators, Providers and the Connection are in force.
    async fn report_on_other_policies(
        &self,
        Loaded {
            documents,
            policies,
        }: &Loaded,
    ) {
        let mut statuses = self.policy_statuses.lock().await;
        statuses
            .update(
                (&self.api, &self.reporter),
                documents,
                policies,
                self.outlets.export_problem(),
            )
            .await;
    }

    /// Waits to be elected, and returns when `work` is cut off or that term is over.
    async fn during_term(&self, work: impl Future<Output = ()>) {
        let term = self.context.elected().await;
        match term.run(work).await {
            Some(()) => term.ended().await,
            // A fence can close for a moment in a term that goes on.
            None => drop(tokio::time::timeout(AFTER_CUT_OFF, term.ended()).await),
        }
    }
}

pub async fn run(args: ControllerArgs) -> anyhow::Result<ExitCode> {
    let args = Arc::new(args);
    Ok(ctrl_common::run_warm(&args.shared, |context| serve(args.clone(), context)).await)
}

async fn serve(args: Arc<ControllerArgs>, context: Context) -> anyhow::Result<()> {
    args.policy
        .engine
        .warnings()
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    for backend in args
        .upstream
        .metrics_backend
        .iter()
        .filter(|backend| !backend.eq_ignore_ascii_case("prometheus"))
    {
        tracing::warn!(
            "--metrics-backend={backend} is not supported; metrics are served for Prometheus only"
        );
    }
    let templates = templates_resource();
    context
        .require(&[Need::new(
            &templates.gvk.group,
            &templates.gvk.version,
            &templates.plural,
            &["list", "watch"],
        )])
        .await;

    let wants = |operation| args.operation.is_empty() || args.operation.contains(&operation);
    let duties = Duties {
        audit: wants(Operation::Audit) && args.audit_interval > 0,
        generate: wants(Operation::Generate),
        status: wants(Operation::Status),
    };
    let api = Api::new(context.client().clone());
    let registry = series::leaders_registry(&context)?;
    let metrics = Arc::new(Metrics::register(&registry)?);
    let ingestion = metrics.clone();
    let shared = Arc::new(Shared {
        compiler: args
            .policy
            .compiler(EnforcementPoint::Audit)
            .observed_by(move |compiled, time| ingestion.template_compiled(compiled, time)),
        reporter: Reporter::new(
            &api,
            context.pod_name(),
            &args.policy.gatekeeper_namespace,
            duties,
            args.operation.is_empty(),
        )
        .await,
        outlets: Outlets::start(&args.outlets, &context)?,
        policy_statuses: PolicyStatuses::new(&args.outlets, &registry)?.into(),
        args,
        context,
        api,
        metrics,
    });
    let templates = async {
        loop {
            shared.during_term(templates::run(shared.clone())).await;
            // The next leader will write its own.
            shared.outlets.forget();
            shared.policy_statuses.lock().await.forget();
        }
    };
    tokio::select! {
        biased;
        () = shared.context.shutdown().cancelled() => Ok(()),
        outcome = audit(&shared, duties) => outcome,
        never = templates => never,
    }
}

/// Returns only if it cannot go on.
async fn audit(shared: &Arc<Shared>, duties: Duties) -> anyhow::Result<()> {
    if duties.audit && shared.args.audit_mode == AuditMode::Watch {
        return watching::run(shared).await;
    }
    loop {
        let mut auditor = Auditor::new(shared);
        let work = async move {
            if duties.audit {
                return audit_for_ever(shared, &mut auditor).await;
            }
            tracing::info!(target: "controller", process = "audit", "auditing is disabled");
            if duties.status {
                auditor.report_for_ever().await;
            }
        };
        shared.during_term(work).await;
    }
}
