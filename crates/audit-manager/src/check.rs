//! `audit-manager check`: one audit of files or of a cluster, printed.

use std::{process::ExitCode, time::Duration};

use audit_core::Violation;
use audit_report::{Baseline, Report};
use flotilla_policy::pod_security;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    cli::CheckArgs,
    once::Once,
    output::{print, print_problems},
    policies::{Policies, unused_exceptions},
    readiness::Draft,
    sources::Sources,
    triage::Triage,
};

pub async fn run(mut args: CheckArgs) -> anyhow::Result<ExitCode> {
    args.sources.policy.grades_pods = true;
    let (namespace, saved) = (args.namespace.as_deref(), args.baseline.as_deref());
    let mut baseline = saved.map(Baseline::read).transpose()?;
    let sources = Sources::read(&args.sources, namespace, saved, false).await?;
    if let Some(baseline) = baseline.as_mut().filter(|_| sources.api.is_none()) {
        baseline.place(|object| sources.placement.namespace_of(object).to_owned());
    }
    let (policies, name) = (sources.policies.clone(), sources.name.clone());
    let readiness = Draft::start(&sources).await;
    let triage = Triage::start(&args, &sources);

    // It draws only on a terminal.
    let style = ProgressStyle::with_template("{spinner} {human_pos} objects audited in {elapsed}")?;
    let progress = ProgressBar::new_spinner().with_style(style);
    progress.enable_steady_tick(Duration::from_millis(100));
    let counter = progress.clone();
    let once = Once {
        observe: Box::new(move |changes| counter.inc(changes.evaluated)),
        skips_old_replica_sets: !args.old_replicasets,
        ..Once::new(policies.time_limit, None)
    };
    let outcome = sources.audit(once).await;
    progress.finish_and_clear();
    let mut outcome = outcome?;
    let readiness = readiness.map(|draft| draft.finish(&mut outcome));

    let violations = outcome.violations.iter().collect();
    let refused = policies.refused.keys().cloned().collect();
    let mut report = Report::new(name, violations, outcome.summary.coverage, refused);
    report.readiness = readiness;
    report.old_replica_sets = outcome.old_replica_sets;
    let (excepted, returned) = (outcome.violations.excepted(), outcome.violations.returned());
    report.add_exceptions(excepted.collect(), returned.collect());
    triage
        .prepare(&mut report, &policies, baseline.as_ref())
        .await;
    let unused = unused_exceptions(&policies.exceptions, &report.coverage);
    report.coverage.warnings.extend(unused);
    if let Some(mut baseline) = baseline {
        baseline.is_within = |policy, now, before| {
            policy.kind == pod_security::KIND && pod_security::is_within(now, before)
        };
        report.compare(baseline, &|violation| could_find(&policies, violation));
    }
    report.narrow(&args.filters)?;
    let warnings = report
        .unrated_warnings()
        .into_iter()
        .chain(report.overflow(args.output));
    report.coverage.warnings.extend(warnings);
    print(|out| report.write(args.output, out))?;
    print_problems(&report.coverage.gaps, &report.coverage.warnings);
    Ok(report.exit_code().into())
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
    let Some(constraint) = policies.constraints.get(policy) else {
        return policies.loaded.contains_key(policy);
    };
    let is_expanded =
        || (policies.expansions.iter()).any(|it| it.parents_for(constraint).contains(&object.gvk));
    constraint.enforcement().applies() && (!message.starts_with("[Implied by ") || is_expanded())
}
