//! `audit-manager check`: one audit of files or of a cluster, printed.

use std::{process::ExitCode, time::Duration};

use anyhow::ensure;
use audit_core::Violation;
use audit_report::{Baseline, Report};
use flotilla_policy::{Gvk, pod_security};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    cli::CheckArgs,
    cluster, files,
    once::Once,
    output::{print, print_problems},
    policies::{Policies, unused_exceptions},
    readiness::Draft,
    sources::Sources,
    triage::{Triage, Typos},
};

pub async fn run(mut args: CheckArgs) -> anyhow::Result<ExitCode> {
    args.sources.policy.grades_pods = true;
    let only_namespace = args.namespace.clone().filter(|_| args.sources.cluster);
    if let Some(name) = &only_namespace {
        let is_valid = flotilla_text::names::is_namespace(name);
        ensure!(is_valid, "-n: {name:?} is not the name of a namespace");
    }
    args.sources.only_namespace.clone_from(&only_namespace);
    let (namespace, saved) = (args.namespace.as_deref(), args.baseline.as_deref());
    let mut baseline = saved.map(Baseline::read).transpose()?;
    let sources = Sources::read(&args.sources, namespace, saved, false).await?;
    if let Some((api, name)) = sources.api.as_ref().zip(only_namespace.as_ref()) {
        // A namespace that is not there has no violations, so a misspelt one would pass.
        let is_absent = matches!(cluster::find_namespace(api, name).await, Ok(None));
        ensure!(!is_absent, "-n: the cluster has no namespace {name}");
    }
    if let Some(baseline) = baseline.as_mut().filter(|_| sources.api.is_none()) {
        baseline.place(|object| sources.placement.namespace_of(object).to_owned());
    }
    let (policies, name) = (sources.policies.clone(), sources.name.clone());
    let readiness = Draft::start(&sources).await;
    let triage = Triage::start(&args, &sources);
    let typos = Typos::start(&args.filters, &sources);

    // It draws only on a terminal.
    let style = ProgressStyle::with_template("{spinner} {human_pos} objects audited in {elapsed}")?;
    let progress = ProgressBar::new_spinner().with_style(style);
    progress.enable_steady_tick(Duration::from_millis(100));
    let counter = progress.clone();
    let once = Once {
        observe: Box::new(move |changes| counter.inc(changes.evaluated)),
        inspect: typos.inspector(),
        skips_old_replica_sets: !args.old_replicasets,
        ..Once::new(policies.time_limit, None)
    };
    let outcome = sources.audit(once).await;
    progress.finish_and_clear();
    let mut outcome = outcome?;
    let readiness = readiness.map(|draft| draft.finish(&mut outcome));

    let mut violations = outcome.violations.by_policy(audit_report::shows_details);
    let mut excepted = Vec::from_iter(outcome.violations.excepted());
    let of_excepted = excepted.iter_mut().map(|it| &mut it.violation);
    files::find_lines(violations.iter_mut().chain(of_excepted));
    let refused = policies.refused.keys().cloned().collect();
    let mut report = Report::new(name, violations, outcome.summary.coverage, refused);
    report.readiness = readiness;
    report.old_replica_sets = outcome.old_replica_sets.len();
    report.add_exceptions(excepted, outcome.violations.returned().collect());
    triage
        .prepare(&mut report, &policies, baseline.as_ref())
        .await;
    // A cluster's exception may well cover something that this audit has left out.
    if only_namespace.is_none() && !args.sources.against_cluster {
        let unused = unused_exceptions(&policies.exceptions, &report.coverage);
        report.coverage.warnings.extend(unused);
    }
    if let Some(mut baseline) = baseline {
        baseline.is_within = |policy, now, before| {
            policy.kind == pod_security::KIND && pod_security::is_within(now, before)
        };
        report.compare(baseline, &|violation| {
            let object = &violation.object;
            let is_within = |name: &String| {
                object.namespace() == name || (object.gvk.is_namespace() && object.name() == name)
            };
            only_namespace.iter().all(is_within)
                && !outcome.old_replica_sets.contains(&object.reference())
                && could_find(&policies, violation)
        });
    }
    // A gap may hide what a filter asks for, and fails the check by itself.
    if report.coverage.is_complete() {
        typos.refuse().await?;
    }
    report.narrow(&args.filters)?;
    let warnings = report
        .unrated_warnings()
        .into_iter()
        .chain(report.overflow(args.output));
    report.coverage.warnings.extend(warnings);
    print(|out| report.write(args.output, out))?;
    print_problems(&report.coverage.gaps, &report.coverage.warnings);
    let code = report.exit_code();
    // The process ends now, and freeing each violation would only delay that.
    std::mem::forget((report, outcome.violations));
    Ok(code.into())
}

/// Whether these policies would find a violation of the baseline, if it were still there.
fn could_find(
    policies: &Policies,
    Violation {
        policy,
        object,
        message,
        ..
    }: &Violation,
) -> bool {
    let settings = &policies.plan.settings;
    if settings.excludes_from_audit(&object.gvk, object.namespace(), object.name()) {
        return false;
    }
    let matches = |gvk: &Gvk| {
        let own = policies.plan.policies.iter().find(|it| it.id() == policy);
        own.is_some_and(|it| it.needs(gvk, Some(true)).is_some())
    };
    // The baseline may be of an audit that judged pod templates.
    let is_workload = pod_security::has_pod(&object.gvk);
    if is_workload && !matches(&object.gvk) && matches(&Gvk::new("v1", "Pod")) {
        return false;
    }
    let Some(constraint) = policies.constraints.get(policy) else {
        return policies.loaded.contains_key(policy);
    };
    let is_expanded =
        || (policies.expansions.iter()).any(|it| it.parents_for(constraint).contains(&object.gvk));
    constraint.enforcement().applies() && (!message.starts_with("[Implied by ") || is_expanded())
}
