//! `scan-operator findings`: the findings of a Scan, a cascade, a schedule or a namespace.

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    conclude,
    namespace::{Namespace, NamespaceOptions},
    options::ReportOptions,
    report::Collector,
    runs::History,
    warn,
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
    let collector = Collector::new(&options.report, threshold)?;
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
    let history = History::new(&scans);
    let runs = match (&named, &options.schedule) {
        (Some(scan), _) => {
            if !with_cascade && scan.spec.cascades.is_some() {
                warn("the findings of cascaded Scans are left out; --cascade adds them");
            }
            vec![history.run(scan, with_cascade)]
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
    let acceptances = namespace.acceptances().await?;
    conclude(collector, &runs, &acceptances, &options.report)
}
