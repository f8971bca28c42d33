//! The watching audit on large clusters: growth, cost at rest, delay and memory.

mod churn;
mod copies;
mod delay;
mod floor;
mod growth;
mod memory;
mod reference;
mod replay;
mod rest;
mod slow;

use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use self::replay::Replay;
use super::audit::model::BLOCK;
use super::audit::scorecard::Scorecard;
use super::audit::stage::{FirstPass, Settings, Workload};

/// How many times the small cluster's pods the large one has.
const GROWTH: usize = 10;

#[derive(Parser)]
pub struct Options {
    /// Measure only these
    #[arg(long, value_name = "SECTIONS", value_delimiter = ',')]
    only: Vec<Section>,
    /// The number of pods in the large cluster. The small one has a tenth
    #[arg(long, value_name = "N", default_value_t = GROWTH * BLOCK, value_parser = at_least(1000))]
    pods: usize,
    /// The number of pods for `memory`, rounded up to whole copies of the small cluster
    #[arg(long, value_name = "N", default_value_t = 150_000, value_parser = at_least(1))]
    replayed_pods: usize,
    /// Seconds at rest. The default is two audit intervals
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = at_least(61))]
    rest: usize,
    /// Seconds of changes for `delay`
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = at_least(1))]
    churn: usize,
    /// Measure nothing: keep the large cluster running until Ctrl-C, and print its KUBECONFIG. With
    /// `--only memory`, keep the replayed one
    #[arg(long, conflicts_with = "prepare")]
    hold: bool,
    #[command(flatten)]
    settings: Settings,
}

fn at_least(minimum: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(minimum..)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// The first pass and `check --cluster` on the large cluster, against sending their lists
    Floor,
    /// That pass against one over the small cluster
    Growth,
    /// CPU time and lists while nothing changes
    Rest,
    /// From a change to the constraint's status
    Delay,
    /// Peak memory on a replayed cluster
    Memory,
    /// From a change to the constraint's status, beside a slow policy
    Slow,
}

impl Options {
    fn wants_any(&self, sections: &[Section]) -> bool {
        self.only.is_empty() || self.only.iter().any(|section| sections.contains(section))
    }

    fn wants(&self, section: Section) -> bool {
        self.wants_any(&[section])
    }
}

pub async fn run(options: Options) -> Result<()> {
    use Section::{Delay, Floor, Growth, Memory, Rest, Slow};
    let needs_small = options.wants_any(&[Growth, Memory]);
    let needs_large = options.wants_any(&[Floor, Growth, Rest, Delay]);
    if options.settings.prepare {
        for (needed, pods) in [
            (needs_small, options.pods / GROWTH),
            (needs_large, options.pods),
        ] {
            if needed {
                options.settings.fill_cache(pods).await?;
            }
        }
        return Ok(());
    }

    let workload = Workload::new("continuous", &options.settings)?;
    if options.hold {
        return hold(&options, &workload).await;
    }
    let mut scorecard = Scorecard::default();
    let mut large = None;
    if needs_large {
        let outcome = on_large_cluster(&options, &workload, &mut scorecard).await;
        large = scorecard.attempt("The large cluster", outcome).flatten();
    }
    if needs_small {
        let outcome = on_small_cluster(&options, &workload, large, &mut scorecard).await;
        scorecard.attempt("The small cluster", outcome);
    }
    if options.wants(Slow) {
        let outcome = slow::measure(&workload.program, &mut scorecard).await;
        scorecard.attempt("Beside a slow policy", outcome);
    }
    scorecard.finish()
}

/// Keeps a loaded cluster running with the policies installed, for a profiler.
async fn hold(options: &Options, workload: &Workload) -> Result<()> {
    let is_replayed = options.only == [Section::Memory];
    let pods = if is_replayed {
        options.pods / GROWTH
    } else {
        options.pods
    };
    let cluster = options.settings.cluster(pods).await?;
    let stage = workload.install(&cluster, None).await?;
    let real = &stage.installation.kubeconfig;
    let replay = if is_replayed {
        Some(Replay::start(real, options.replayed_pods.div_ceil(pods)).await?)
    } else {
        None
    };
    let kubeconfig = replay.as_ref().map_or(real, |replay| &replay.kubeconfig);
    println!(
        "The cluster runs until Ctrl-C. kube-apiserver is process {}.",
        cluster.control_plane.api_server().id()
    );
    println!("  As audit-manager: KUBECONFIG={}", kubeconfig.display());
    println!(
        "  As the administrator: KUBECONFIG={}",
        cluster.control_plane.kubeconfig().display()
    );
    std::future::pending().await
}

async fn on_large_cluster(
    options: &Options,
    workload: &Workload,
    scorecard: &mut Scorecard,
) -> Result<Option<FirstPass>> {
    let cluster = options.settings.cluster(options.pods).await?;
    let stage = workload.install(&cluster, None).await?;
    let mut pass = None;
    if options.wants_any(&[Section::Floor, Section::Growth]) {
        let outcome = if options.wants(Section::Floor) {
            floor::measure(&stage, scorecard).await
        } else {
            stage.first_pass_and_floor().await.map(|(pass, _)| pass)
        };
        pass = scorecard.attempt("The first pass", outcome);
    }
    if options.wants_any(&[Section::Rest, Section::Delay]) {
        let outcome = stage.start(stage.installation.command()).await;
        let Some((controller, _)) = scorecard.attempt("The watching controller", outcome) else {
            return Ok(pass);
        };
        if options.wants(Section::Rest) {
            let period = Duration::from_secs(options.rest as u64);
            let outcome = rest::measure(&stage, &controller, period, scorecard).await;
            scorecard.attempt("At rest", outcome);
        }
        if options.wants(Section::Delay) {
            let outcome = delay::measure(&stage, &controller, options.churn, scorecard).await;
            scorecard.attempt("Delay", outcome);
        }
    }
    Ok(pass)
}

async fn on_small_cluster(
    options: &Options,
    workload: &Workload,
    large: Option<FirstPass>,
    scorecard: &mut Scorecard,
) -> Result<()> {
    let cluster = options.settings.cluster(options.pods / GROWTH).await?;
    let stage = workload.install(&cluster, None).await?;
    if let Some(large) = large.filter(|_| options.wants(Section::Growth)) {
        let outcome = growth::against_large(&stage, &large, scorecard).await;
        scorecard.attempt("Growth", outcome);
    }
    if options.wants(Section::Memory) {
        let copies = options.replayed_pods.div_ceil(cluster.shape.pods);
        let outcome = memory::measure(&stage, copies, scorecard).await;
        scorecard.attempt("Memory", outcome);
    }
    Ok(())
}
