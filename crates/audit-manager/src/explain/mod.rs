//! `audit-manager explain`: why one object is flagged, or is not.

mod account;
mod prose;
mod secrets;
mod target;

use std::{io::Write, process::ExitCode, sync::Arc};

use account::Audit;
use anyhow::Context;
use serde_json::Value;
use target::Target;

use crate::{
    check::{self, Collector, Sources},
    cli::{ExplainArgs, ExplainOutput},
    cluster::{self, Api},
    evaluation::{Namespace, RawObject},
    files::{self, FileNamespaces},
    policies::Policies,
};

pub async fn run(mut args: ExplainArgs) -> anyhow::Result<ExitCode> {
    let target = args
        .take_object()
        .context("name an object, such as pod/web")?;
    let target = Target::parse(&target, args.namespace.as_deref())?;
    let Sources {
        policies,
        objects,
        api,
        default_namespace,
        ..
    } = Sources::read(&args.sources, None).await?;
    let object = match &api {
        Some(api) => target.in_cluster(api, &default_namespace).await,
        None => target.in_files(&objects),
    };
    // It may be in a file that could not be read.
    let object = object.inspect_err(|_| check::print_problems(&policies.coverage.gaps, &[]))?;

    let collector = Arc::new(Collector::new(policies.clone())?);
    let (namespace, coverage, enforcement_point) = match &api {
        Some(api) => {
            let namespace = namespace_in_cluster(api, &policies, &object).await;
            let known = match &namespace {
                Namespace::Known(known) => Some(known.clone()),
                _ => None,
            };
            let page_size = args.sources.policy.audit_chunk_size;
            let audit = cluster::audit_one(
                api,
                policies.clone(),
                page_size,
                object.clone(),
                namespace,
                collector.clone(),
            );
            (known, audit.await, "audit.gatekeeper.sh")
        }
        None => {
            let known = FileNamespaces::among(&objects)
                .get(&object.name.namespace)
                .cloned();
            let audit = files::audit(
                objects,
                Some(object.clone()),
                policies.clone(),
                collector.clone(),
            );
            (known, audit.await, "gator.gatekeeper.sh")
        }
    };
    let audit = Audit {
        policies: &policies,
        object: &object,
        namespace: namespace.as_deref(),
        rows: collector.finish(),
        coverage: coverage?,
        enforcement_point,
    };
    let mut explanation = audit.explain()?;
    if !args.show_secrets {
        explanation.hide_secrets();
    }

    check::print(|out| match args.output {
        ExplainOutput::Text => prose::write(out, &explanation),
        ExplainOutput::Json => {
            serde_json::to_writer_pretty(&mut *out, &explanation)?;
            writeln!(out)
        }
    })?;
    check::print_problems(&explanation.gaps, &explanation.warnings);
    Ok(if explanation.complete {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(2)
    })
}

async fn namespace_in_cluster(api: &Api, policies: &Policies, object: &RawObject) -> Namespace {
    let name = &object.name.namespace;
    let gvk = &object.name.gvk;
    let readers = policies
        .select(|constraint| constraint.may_match(gvk, true) && constraint.reads_namespace());
    let is_read = !readers.is_empty()
        || policies
            .implied(gvk)
            .is_some_and(|implied| implied.reads_namespace);
    if name.is_empty() || !is_read {
        return Namespace::Absent;
    }
    match api
        .get::<Value>(&format!("/api/v1/namespaces/{name}"))
        .await
    {
        Ok(namespace) => Namespace::Known(Arc::new(namespace)),
        Err(error) => Namespace::Unavailable(format!("cannot read its Namespace: {error}").into()),
    }
}
