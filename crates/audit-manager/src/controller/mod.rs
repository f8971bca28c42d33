//! The controller: audits the cluster and, where no Gatekeeper does, looks after the templates.

mod audit_log;
mod constraint_pod_status;
mod crds;
mod events;
mod metrics;
mod other_auditor;
mod periodic;
mod pod_status;
mod policy_status;
mod publisher;
mod series;
mod shared;
mod status;
mod templates;
mod timer;
mod violation_log;
mod watching;
mod writer;

use std::{process::ExitCode, sync::Arc};

use ctrl_common::{Context, Need};
use flotilla_policy::gatekeeper::EnforcementPoint;
use metrics::Metrics;
use pod_status::{Duties, PodStatusWriter};
use policy_status::PolicyStatuses;
use shared::Shared;

use crate::{
    cli::{AuditMode, ControllerArgs, Operation},
    cluster::{Api, templates_resource},
    outlets::Outlets,
};

pub async fn run(args: ControllerArgs) -> anyhow::Result<ExitCode> {
    let args = Arc::new(args);
    Ok(ctrl_common::run_warm(&args.shared, |context| serve(args.clone(), context)).await)
}

async fn serve(args: Arc<ControllerArgs>, context: Context) -> anyhow::Result<()> {
    for warning in [args.policy.engine.warnings(), args.upstream.warnings()].concat() {
        tracing::warn!("{warning}");
    }
    let templates = templates_resource();
    let (group, version) = (&templates.gvk.group, &templates.gvk.version);
    let need = Need::new(group, version, &templates.plural, &["list", "watch"]);
    context.require(&[need]).await;

    let wants = |operation| args.operation.is_empty() || args.operation.contains(&operation);
    let duties = Duties {
        audit: wants(Operation::Audit) && args.audit_interval > 0,
        generate: wants(Operation::Generate),
        status: wants(Operation::Status),
    };
    let api = Api::new(context.client().clone()).watching_with(context.separate_client()?);
    let metrics = Arc::new(Metrics::register(&series::leaders_registry(&context)?)?);
    let ingestion = metrics.clone();
    let compiler = args.policy.compiler(EnforcementPoint::Audit);
    let (pod, namespace) = (context.pod_name(), &args.policy.gatekeeper_namespace);
    let yields = args.operation.is_empty();
    let shared = Arc::new(Shared {
        compiler: compiler
            .observed_by(move |compiled, time| ingestion.template_compiled(compiled, time)),
        pod_statuses: PodStatusWriter::new(&api, pod, namespace, duties, yields).await,
        outlets: Outlets::start(&args.outlets, &context)?,
        policy_statuses: PolicyStatuses::new(&args.outlets, metrics.clone()).into(),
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
        result = audit(&shared, duties) => result,
        never = templates => never,
    }
}

/// Returns only if it cannot go on.
async fn audit(shared: &Arc<Shared>, duties: Duties) -> anyhow::Result<()> {
    if duties.audit && shared.args.audit_mode == AuditMode::Watch {
        return watching::run(shared).await;
    }
    loop {
        let work = async move {
            if duties.audit {
                return periodic::run(shared).await;
            }
            tracing::info!(target: "controller", process = "audit", "auditing is disabled");
            if duties.status {
                periodic::report_for_ever(shared).await;
            }
        };
        shared.during_term(work).await;
    }
}
