//! `scan-operator findings`: the findings of a Scan, a cascade, a schedule or a namespace.

use anyhow::{Context, Result, anyhow, ensure};
use ctrl_common::Meta;
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    collector::Collector,
    conclude,
    history::History,
    namespace::{Namespace, NamespaceOptions},
    options::ReportOptions,
    warn,
};
use crate::{
    api::{Scan, ScheduledScan},
    run::Run,
    schedule::health,
    text::quotable,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Options {
    /// The name of a Scan that has finished
    #[arg(group = "subject")]
    scan: Option<String>,

    /// Take the latest run of this ScheduledScan, with its cascaded Scans
    #[arg(long, value_name = "NAME", group = "subject")]
    schedule: Option<String>,

    /// Take the latest run of everything that was scanned in the namespace
    #[arg(long, group = "subject")]
    all: bool,

    /// Add the Scans that cascaded from the Scan. A gate always does
    #[arg(long)]
    cascade: bool,

    #[command(flatten)]
    report: ReportOptions,

    #[command(flatten)]
    namespace: NamespaceOptions,
}

/// Returns the exit code.
pub async fn main(options: &Options) -> Result<u8> {
    let threshold = options.report.threshold(false);
    let mut collector = Collector::new(&options.report, threshold)?;
    let namespace = Namespace::connect(&options.namespace)?;
    let place = format!("in namespace {}", namespace.name);
    let named = match &options.scan {
        Some(name) => {
            let scan = namespace.scan(name).await.map_err(|it| anyhow!("{it}"))?;
            Some(scan.with_context(|| format!("there is no Scan {name} {place}"))?)
        }
        None => None,
    };
    let with_cascade = options.cascade || threshold.is_some() || named.is_none();
    // One Scan's findings need no permission to list the others.
    let scans = match with_cascade || options.report.compares() {
        true => namespace.scans().await.map_err(|it| anyhow!("{it}"))?,
        false => Vec::new(),
    };
    let history = History::new(&scans, threshold.is_some());
    let runs = match (&named, &options.schedule) {
        (Some(scan), _) => {
            if !with_cascade && scan.spec.cascades.is_some() {
                warn("the findings of cascaded Scans are left out; --cascade adds them");
            }
            vec![history.choose(scan, with_cascade)]
        }
        (None, Some(name)) => {
            let runs = history.latest_runs(|scan| scan.schedule().is_some_and(|it| it.1 == name));
            ensure!(
                !runs.is_empty(),
                "there is no Scan of a ScheduledScan {name} {place}"
            );
            runs
        }
        (None, None) => history.latest_runs(|_| true),
    };
    ensure!(!runs.is_empty(), "there is no Scan {place}");
    let now = Timestamp::now();
    for run in runs.iter().map(|it| &it.run).filter(|_| named.is_none()) {
        if let Some(end) = run.ended_at(now) {
            eprintln!("Scan {} ended at {end}", quotable(&run.top().name_any()));
        }
    }
    if named.is_none() && threshold.is_some() {
        for schedule in namespace.schedules().await? {
            let name = schedule.name_any();
            if options.schedule.as_ref().is_some_and(|it| *it != name) {
                continue;
            }
            let is_own =
                |run: &&Run<&Scan>| run.top().schedule().is_some_and(|it| it.0 == schedule.id());
            let Some(problem) =
                staleness(&schedule, runs.iter().map(|it| &it.run).find(is_own), now)
            else {
                continue;
            };
            let message = format!("ScheduledScan {name} {problem}");
            // A suspended schedule can be just a template for `run --from`.
            match options.all && schedule.spec.suspend {
                true => warn(&format!("the suspended {message}")),
                false => collector.add_gap(&schedule.spec.scan_spec.scan_type, &message),
            }
        }
    }
    let acceptances = namespace.acceptances().await?;
    conclude(collector, &runs, &acceptances, &options.report)
}

/// Why the schedule's latest Scan that is left says nothing about the present.
fn staleness(schedule: &ScheduledScan, run: Option<&Run<&Scan>>, now: Timestamp) -> Option<String> {
    let Some(run) = run else {
        return Some("has no Scan".into());
    };
    let end = run.ended_at(now)?;
    if let Some((_, name)) = health::last_failure(schedule).filter(|it| it.0 > end) {
        return Some(format!("has had a later run, {name}, which failed"));
    }
    (health::outdated_at(schedule, run.top(), end) < now)
        .then(|| format!("has finished no run within two periods of {end}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{changed, scan};

    #[test]
    fn a_run_stands_for_its_schedule_for_two_periods_or_until_a_later_one_fails() {
        let hour = |hour: i64| Timestamp::from_second(hour * 3600).unwrap();
        let done = scan(
            json!({"metadata": {"creationTimestamp": hour(0)}, "status": {"state": "Done", "finishedAt": hour(1)}}),
        );
        let run = Run { scans: vec![&done] };
        for (run, failed, now, expected) in [
            (Some(&run), 0, 49, ""),
            (Some(&run), 0, 50, "has finished no run"),
            (Some(&run), 25, 26, "has had a later run, gone,"),
            (None, 0, 2, "has no Scan"),
        ] {
            let record = json!({"uid": "u", "lastFailure": [hour(failed), "gone"]}).to_string();
            let metadata = json!({"uid": "u", "annotations": {"flotilla/health": record}});
            let spec = json!({"interval": "24h", "scanSpec": done.spec});
            let schedule = changed(json!({"metadata": metadata}), json!({"spec": spec}));
            let problem = staleness(&schedule, run, hour(now)).unwrap_or_default();
            assert!(
                problem.starts_with(expected) && problem.is_empty() == expected.is_empty(),
                "at {now}: {problem}"
            );
        }
    }
}
