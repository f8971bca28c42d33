//! `scan-operator run`: creates a Scan, waits for it and its cascade, and reports their findings.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use ctrl_common::{Failure, Kind, Meta, describe};
use flotilla_text::{names::is_name, one_line};
use go_compat::duration;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, PostParams},
};
use serde_json::json;

use super::{
    collector::Collector,
    conclude,
    history::History,
    namespace::{Namespace, NamespaceOptions},
    options::ReportOptions,
    warn,
};
use crate::{
    api::{HookState, Labels, Scan, ScheduledScan, annotation},
    cascade,
    text::quotable,
};

/// The pause between two looks grows from the first to the second, so short scans end promptly.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(5)];
/// CI servers end a job that prints nothing for ten minutes or so.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// Argo CD and kubectl prune an object that has one of these labels and no owner.
const TRACKING_LABELS: [&str; 2] = [
    "app.kubernetes.io/instance",
    "applyset.kubernetes.io/part-of",
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Options {
    /// The name of a ScanType
    #[arg(value_name = "TYPE", group = "subject")]
    scan_type: Option<String>,

    /// The scanner's parameters. With --from, they replace the schedule's
    #[arg(last = true, value_name = "ARGS")]
    parameters: Vec<String>,

    /// Scan what this ScheduledScan scans. Its latest run is then the previous run
    #[arg(long, value_name = "SCHEDULE", group = "subject")]
    from: Option<String>,

    /// Let later runs of the same thing be compared with this one, as for a main branch
    #[arg(long, conflicts_with_all = ["new_only", "baseline", "diff", "from"])]
    reference: bool,

    /// Use the ClusterScanType of that name, and the cluster-wide parser and hooks
    #[arg(long, conflicts_with = "from")]
    cluster_wide: bool,

    /// Follow findings up with the CascadingRules that have this label; repeat it for several labels
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, conflicts_with = "from")]
    cascade_rules: Vec<(String, String)>,

    /// A label for the Scan; repeat it for several
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,

    /// How long to wait for the Scan and its cascade. They go on afterwards
    #[arg(long, value_name = "DURATION", default_value = "2h", value_parser = duration::parse)]
    timeout: Duration,

    /// How long the Scan and its results are kept after it has finished
    #[arg(long, value_name = "DURATION", default_value = "168h", value_parser = ttl)]
    ttl: i32,

    #[command(flatten)]
    report: ReportOptions,

    #[command(flatten)]
    namespace: NamespaceOptions,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn ttl(text: &str) -> Result<i32> {
    let seconds = i32::try_from(duration::parse(text)?.as_secs()).unwrap_or(i32::MAX);
    Some(seconds)
        .filter(|it| *it >= 60)
        .context("it must be at least 1m, to leave time to read the findings")
}

/// Returns the exit code.
pub async fn main(options: &Options) -> Result<u8> {
    let threshold = options.report.threshold(true);
    let collector = Collector::new(&options.report, threshold)?;
    let namespace = Namespace::connect(&options.namespace)?;
    let scan = create(&namespace, options).await?;
    let name = scan.name_any();
    eprintln!("created Scan {name} in namespace {}", namespace.name);

    let mut follower = Follower::new(scan);
    match tokio::time::timeout(options.timeout, follower.wait(&namespace)).await {
        Ok(ended) => ended?,
        Err(_) => warn(&format!(
            "gave up after --timeout; the scan goes on, and `kubectl describe scan -n {} {name}` may say why it waits",
            namespace.name
        )),
    }
    let history = History::new(&follower.scans, threshold.is_some());
    let run = history.choose(&follower.top, true);
    let acceptances = namespace.acceptances().await?;
    conclude(collector, &[run], &acceptances, &options.report)
}

/// The objects of kind `K`, with every field as it was written.
fn untyped<K: Kind>(namespace: &Namespace) -> Api<DynamicObject> {
    let client = namespace.cluster.client().clone();
    Api::namespaced_with(client, &namespace.name, &ApiResource::erase::<K>(&()))
}

/// The Scan has no owner, so a schedule's history, policy and metrics do not count it.
async fn create(namespace: &Namespace, options: &Options) -> Result<Scan> {
    let stem = options
        .from
        .as_deref()
        .or(options.scan_type.as_deref())
        .unwrap_or_default();
    if !is_name(stem) {
        bail!(
            "{:?} cannot be the name of a ScanType or a ScheduledScan",
            one_line(stem, 100)
        );
    }
    let mut scan = DynamicObject::new("", &ApiResource::erase::<Scan>(&()));
    (scan.metadata.name, scan.metadata.generate_name) = (None, Some(format!("{stem}-run-")));
    let mut spec = json!({"scanType": stem, "parameters": []});
    if options.from.is_some() {
        let schedule = untyped::<ScheduledScan>(namespace).get_opt(stem).await;
        let schedule = schedule
            .map_err(|error| anyhow!("cannot read ScheduledScan {stem}: {}", describe(&error)))?;
        let schedule = schedule.with_context(|| {
            format!(
                "there is no ScheduledScan {stem} in namespace {}",
                namespace.name
            )
        })?;
        spec = schedule.data["spec"]["scanSpec"].clone();
        scan.labels_mut().clone_from(schedule.labels());
        scan.labels_mut()
            .retain(|key, _| !TRACKING_LABELS.contains(&key.as_str()));
        let annotations = scan.annotations_mut();
        annotations.clone_from(schedule.annotations());
        annotations.retain(|key, _| annotation::is_handed_down(key));
        annotations.insert(annotation::FROM.into(), schedule.uid().unwrap_or_default());
    }
    if !options.parameters.is_empty() {
        spec["parameters"] = json!(options.parameters);
    }
    if options.cluster_wide {
        spec["resourceMode"] = json!("clusterWide");
    }
    if !options.cascade_rules.is_empty() {
        spec["cascades"] = json!({"matchLabels": Labels::from_iter(options.cascade_rules.clone())});
    }
    if options.reference {
        scan.annotations_mut()
            .insert(annotation::REFERENCE.into(), "true".into());
    }
    if options.report.wants_new_only() {
        scan.annotations_mut()
            .insert(annotation::NEW_ONLY.into(), "true".into());
    }
    spec["ttlSecondsAfterFinished"] = json!(options.ttl);
    scan.labels_mut().extend(options.label.clone());
    scan.data = json!({"spec": spec});
    let created = untyped::<Scan>(namespace)
        .create(&PostParams::default(), &scan)
        .await;
    let created = created
        .map_err(|error| anyhow!("cannot create the Scan: {}", quotable(&describe(&error))))?;
    Ok(serde_json::from_value(json!(created))?)
}

/// Follows a Scan and its cascade, and prints their progress.
struct Follower {
    top: Scan,
    /// The namespace's Scans, once the top one has finished.
    scans: Vec<Scan>,
    /// What was last printed about each Scan, by name.
    shown: HashMap<String, String>,
    began: Instant,
    printed: Instant,
}

impl Follower {
    fn new(top: Scan) -> Self {
        let now = Instant::now();
        Self {
            top,
            scans: Vec::new(),
            shown: HashMap::new(),
            began: now,
            printed: now,
        }
    }

    async fn wait(&mut self, namespace: &Namespace) -> Result<()> {
        let mut last_failure = String::new();
        loop {
            match self.look(namespace).await {
                Ok(Some(top)) if top.id() == self.top.id() => {
                    // Only the list shows the cascade, so the Scan's end counts once it is listed.
                    self.top = top;
                    if self.show_progress()? {
                        return Ok(());
                    }
                }
                Ok(_) => bail!("Scan {} was deleted", self.top.name_any()),
                Err(failure) if matches!(failure.code(), Some(401 | 403)) => bail!("{failure}"),
                Err(failure) if failure.to_string() == last_failure => {}
                Err(failure) => {
                    last_failure = failure.to_string();
                    warn(&format!("{failure}; trying again"));
                }
            }
            if self.printed.elapsed() > LONGEST_SILENCE {
                self.print("still waiting");
            }
            tokio::time::sleep((self.began.elapsed() / 20).clamp(PAUSES[0], PAUSES[1])).await;
        }
    }

    /// Hooks create cascaded Scans before their own Scan ends, and a list shows a single moment.
    /// So a list in which the whole cascade has finished lacks none of its Scans.
    async fn look(&mut self, namespace: &Namespace) -> Result<Option<Scan>, Failure> {
        let top = namespace.scan(&self.top.name_any()).await?;
        if !top.as_ref().is_some_and(|top| top.state().is_finished()) {
            return Ok(top);
        }
        self.scans = namespace.scans().await?;
        Ok(self
            .scans
            .iter()
            .find(|it| it.id() == self.top.id())
            .cloned())
    }

    /// Returns whether the whole cascade has finished.
    fn show_progress(&mut self) -> Result<bool> {
        let run = History::new(&self.scans, false).run(&self.top);
        let is_finished = run.has_ended();
        // The operator deletes duplicates, which is no loss. The oldest Scan of an origin comes first.
        let mut origins = HashSet::new();
        let kept = run.scans.iter().filter(|scan| {
            !scan.is_deleted() && cascade::origin(scan).is_none_or(|it| origins.insert(it))
        });
        let states = Vec::from_iter(kept.map(|scan| (scan.name_any(), progress(scan))));
        let is_gone = |name: &&String| !states.iter().any(|(other, _)| other == *name);
        if let Some(name) = self.shown.keys().find(is_gone) {
            bail!("Scan {name} was deleted");
        }
        for (name, state) in states {
            if self.shown.get(&name) != Some(&state) {
                self.print(&format!("{name}: {state}"));
                self.shown.insert(name, state);
            }
        }
        Ok(is_finished)
    }

    fn print(&mut self, text: &str) {
        let seconds = self.began.elapsed().as_secs();
        eprintln!("[{}:{:02}] {}", seconds / 60, seconds % 60, quotable(text));
        self.printed = Instant::now();
    }
}

fn progress(scan: &Scan) -> String {
    let running = scan
        .hooks()
        .filter(|hook| hook.state == HookState::InProgress);
    let running = Vec::from_iter(running.map(|hook| hook.hook_name.as_str()));
    match running.is_empty() {
        true => format!("{:?}", scan.state()),
        false => format!("{:?} ({})", scan.state(), running.join(", ")),
    }
}
