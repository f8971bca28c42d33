//! Gives a report what its gate, its filters and its groups need, and says what it leaves out.

mod labels;
mod typos;

use audit_core::{Coverage, Warning};
use audit_report::{Baseline, Report};
use flotilla_policy::Gvk;
use labels::LabelSource;
pub use typos::Typos;

use crate::{
    cli::CheckArgs,
    policies::{Policies, PolicySources, Role},
    sources::Sources,
};

/// What must be noted before the audit uses up its sources.
pub struct Triage<'a> {
    args: &'a CheckArgs,
    kinds: PolicySources,
    labels: Option<LabelSource>,
    /// How many of the documents that the Config excludes are policies.
    excluded_policies: u64,
}

impl<'a> Triage<'a> {
    pub fn start(args: &'a CheckArgs, sources: &Sources) -> Self {
        let kinds = args.sources.policy.sources(sources.policies.point);
        let settings = &sources.policies.plan.settings;
        let audited = sources.objects.iter().filter(|_| !args.sources.cluster);
        let names = audited
            .map(|it| &it.name)
            .filter(|it| is_policy(&kinds, &it.gvk));
        let excluded =
            names.filter(|it| settings.excludes_from_audit(&it.gvk, &it.namespace, &it.name));
        Self {
            args,
            labels: LabelSource::of(args, sources),
            excluded_policies: excluded.count() as u64,
            kinds,
        }
    }

    /// Call it before the report is compared with the baseline.
    pub async fn prepare(
        self,
        report: &mut Report,
        policies: &Policies,
        baseline: Option<&Baseline>,
    ) {
        report.gate = self.args.fail_on.unwrap_or_default();
        report.group_by.clone_from(&self.args.group_by);
        report.policies = (policies.loaded.iter())
            .map(|(id, it)| (id.clone(), it.about.clone()))
            .collect();
        let excluded = policies.plan.settings.excluded_namespaces();
        report.excluded_namespaces = excluded.map(str::to_owned).collect();
        report.discount(|gvk| is_policy(&self.kinds, gvk));
        let coverage = &mut report.coverage;
        coverage.excluded = coverage.excluded.saturating_sub(self.excluded_policies);
        let warning = idle_warning(coverage, self.args.sources.cluster);
        coverage.warnings.extend(warning);
        if let Some(labels) = self.labels {
            labels.fill(report, baseline).await;
        }
    }
}

fn is_policy(kinds: &PolicySources, gvk: &Gvk) -> bool {
    Role::of(gvk).is_some() || kinds.kind_of(gvk).is_some()
}

fn idle_warning(coverage: &Coverage, is_cluster: bool) -> Option<Warning> {
    let objects = coverage.object_count();
    let is_idle = objects == 0 || coverage.evaluated.values().all(|count| *count == 0);
    // Files without any object have a warning of their own.
    let has_objects = is_cluster || objects + coverage.excluded > 0;
    let cause = match (objects, coverage.excluded) {
        (0, 1..) => "the Config excludes every object",
        _ => "no policy matches any of the objects",
    };
    (is_idle && has_objects && coverage.is_complete())
        .then(|| Warning::general(format!("nothing was evaluated, as {cause}")))
}
