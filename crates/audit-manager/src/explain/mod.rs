//! `audit-manager explain`: why one object is flagged, or is not.

mod explanation;
mod prose;
mod target;

use std::process::ExitCode;

use anyhow::Context;
use explanation::Explanation;
use flotilla_policy::{Namespace, ObjectRef};
use target::Target;

use crate::{
    cli::{ExplainArgs, ExplainOutput},
    cluster, files,
    once::Once,
    output::{print, print_problems},
    sources::Sources,
};

pub async fn run(mut args: ExplainArgs) -> anyhow::Result<ExitCode> {
    let target = args
        .take_object()
        .context("name an object, such as pod/web")?;
    let target = Target::parse(&target, args.namespace.as_deref())?;
    let sources = Sources::read(&args.sources, target.namespace.as_deref(), None, true).await?;
    let policies = sources.policies.clone();
    let object = match &sources.api {
        Some(api) => target.in_cluster(api, &sources.default_namespace).await,
        None => target.in_files(&sources.objects),
    };
    // The object may be in a file that could not be read.
    let object = object.inspect_err(|_| print_problems(&policies.plan.coverage.gaps, &[]))?;

    let namespace = namespace_of(&sources, &object.name).await?;
    let outcome = sources
        .audit(Once::new(policies.time_limit, Some(object.clone())))
        .await?;
    let mut explanation = Explanation::new(&policies, &object, namespace.known(), outcome)?;
    if !args.show_secrets {
        explanation.hide_secrets();
    }

    print(|out| match args.output {
        ExplainOutput::Text => prose::write(out, &explanation),
        ExplainOutput::Json => writeln!(out, "{}", serde_json::to_string_pretty(&explanation)?),
    })?;
    print_problems(&explanation.gaps, &explanation.warnings);
    Ok(ExitCode::from(if explanation.complete { 0 } else { 2 }))
}

/// The object's Namespace, whole, to show it. A cluster is asked only if a policy reads it.
async fn namespace_of(sources: &Sources, object: &ObjectRef) -> anyhow::Result<Namespace> {
    let name = &object.namespace;
    let policies = sources.policies.plan.policies.iter();
    let mut needs = policies.filter_map(|policy| policy.needs(&object.gvk, Some(true)));
    let mut documents = sources.objects.iter().rev();
    Ok(match &sources.api {
        _ if name.is_empty() => Namespace::Absent,
        Some(api) if needs.any(|needs| needs.namespace.is_some()) => {
            cluster::namespace(api, name).await
        }
        Some(_) => Namespace::Absent,
        None => match documents.find(|it| it.name.gvk.is_namespace() && it.name.name == *name) {
            Some(document) => Namespace::Known(document.parse()?.into()),
            None => files::missing_namespace(name),
        },
    })
}
