//! The controller: audits the cluster and, where no Gatekeeper does, looks after the templates.

mod audit_log;
mod constraint_pod_status;
mod crds;
mod events;
mod exception_status;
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

use std::{process::ExitCode, sync::Arc, time::Duration};

use ctrl_common::{Context, Need};
use flotilla_policy::gatekeeper::EnforcementPoint;
use metrics::Metrics;
use pod_status::{Duties, PodStatusWriter};
use policy_status::PolicyStatuses;
use serde::de::IgnoredAny;
use shared::{RETRY, Shared};
use tokio::time::sleep;

use crate::{
    cli::{AuditMode, ControllerArgs, Operation},
    cluster::{Api, ApiError, templates_resource},
    outlets::Outlets,
    policies::Role,
};

/// How soon the templates' CRD is noticed, where it is installed after the controller.
const LOOK_FOR_TEMPLATES: Duration = Duration::from_secs(5);

pub async fn run(args: ControllerArgs) -> anyhow::Result<ExitCode> {
    let args = Arc::new(args);
    Ok(ctrl_common::run_warm(&args.shared, |context| serve(args.clone(), context)).await)
}

async fn serve(args: Arc<ControllerArgs>, context: Context) -> anyhow::Result<()> {
    for warning in [args.policy.engine.warnings(), args.upstream.warnings()].concat() {
        tracing::warn!("{warning}");
    }
    let api = Api::new(context.client().clone()).watching_with(context.separate_client()?);
    let has_templates = args.policy.reads(Role::Template);
    if has_templates && serves_templates(&api, &context).await {
        let templates = templates_resource();
        let (group, version) = (&templates.gvk.group, &templates.gvk.version);
        let need = Need::new(group, version, &templates.plural, &["list", "watch"]);
        context.require(&[need]).await;
    }

    let wants = |operation| args.operation.is_empty() || args.operation.contains(&operation);
    let duties = Duties {
        audit: wants(Operation::Audit) && args.audit_interval > 0,
        generate: wants(Operation::Generate),
        status: wants(Operation::Status),
    };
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
            let reconcile = async {
                if has_templates {
                    until_templates_are_served(&shared.api).await;
                    templates::run(shared.clone()).await;
                }
            };
            shared.during_term(reconcile).await;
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

/// A cluster without Gatekeeper's CRDs is audited against its other policies.
async fn are_templates_served(api: &Api) -> Result<bool, ApiError> {
    let path = format!("/apis/{}", templates_resource().gvk.api_version());
    match api.discover::<IgnoredAny>(&path).await {
        Err(error) if error.is_not_found() => Ok(false),
        reply => reply.map(|_| true),
    }
}

/// Is not ready until the API server has answered.
async fn serves_templates(api: &Api, context: &Context) -> bool {
    let (mut failures, mut _not_ready) = (0, context.readiness().hold("checking permissions"));
    loop {
        match are_templates_served(api).await {
            Ok(is_served) => return is_served,
            Err(error) => {
                let problem = format!("cannot check permissions: {error}");
                if failures == 0 {
                    tracing::error!("{problem}");
                }
                (failures, _not_ready) = (failures + 1, context.readiness().hold(problem));
            }
        }
        sleep(RETRY.delay(failures)).await;
    }
}

async fn until_templates_are_served(api: &Api) {
    while matches!(are_templates_served(api).await, Ok(false)) {
        sleep(LOOK_FOR_TEMPLATES).await;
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
