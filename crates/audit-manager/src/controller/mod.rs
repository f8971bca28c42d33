//! The controller: audits on a timer and, where no Gatekeeper does, looks after the templates.

mod auditor;
mod events;
mod journal;
mod metrics;
mod pod_status;
mod rivals;
mod snapshot;
mod status;
mod tally;
mod templates;

use std::{process::ExitCode, sync::Arc};

use anyhow::ensure;
use auditor::Auditor;
use ctrl_common::{Context, Need};
use metrics::Metrics;
use pod_status::{Duties, Reporter};

use crate::{
    cli::{ControllerArgs, Operation},
    cluster::{Api, templates_resource},
    policies::Compiler,
};

/// The version that logs and Events name.
const CONSTRAINT_VERSION: &str = "v1beta1";

/// What the audit loop and the template reconciler share.
struct Shared {
    args: Arc<ControllerArgs>,
    context: Context,
    api: Api,
    compiler: Compiler,
    metrics: Arc<Metrics>,
    reporter: Reporter,
}

pub async fn run(args: ControllerArgs) -> anyhow::Result<ExitCode> {
    ensure!(
        !args.upstream.enable_violation_export,
        "--enable-violation-export is not supported; every violation is in the log"
    );
    let args = Arc::new(args);
    Ok(ctrl_common::run(&args.shared, |context| lead(args.clone(), context)).await)
}

async fn lead(args: Arc<ControllerArgs>, context: Context) -> anyhow::Result<()> {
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
    let metrics = Arc::new(Metrics::register(context.registry())?);
    let ingestion = metrics.clone();
    let shared = Arc::new(Shared {
        compiler: Compiler::new(args.policy.engine.options())
            .observed_by(move |compiled, time| ingestion.template_compiled(compiled, time)),
        reporter: Reporter::new(
            &api,
            context.pod_name(),
            &args.policy.gatekeeper_namespace,
            duties,
            args.operation.is_empty(),
        )
        .await,
        args,
        context,
        api,
        metrics,
    });
    let audits = async {
        let mut auditor = Auditor::new(&shared);
        if duties.audit {
            return auditor.audit_for_ever().await;
        }
        tracing::info!(target: "controller", process = "audit", "auditing is disabled");
        if duties.status {
            auditor.report_for_ever().await;
        }
    };
    tokio::join!(
        templates::run(shared.clone()),
        shared.context.shutdown().run_until_cancelled(audits)
    );
    Ok(())
}
