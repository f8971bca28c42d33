//! The cost of the first pass over a model cluster, and of the same work done by our peers.

pub mod cluster;
mod conftest;
mod files;
mod gatekeeper;
pub mod lists;
pub mod model;
mod opa;
mod peers;
pub mod repository;
pub mod requests;
pub mod scorecard;
pub mod stage;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use testbed::programs;
use xtask::audit::Findings;
use xtask::cost::Cost;
use xtask::table;

use self::scorecard::Scorecard;
use self::stage::{Settings, Workload};

#[derive(Parser)]
pub struct Options {
    /// The number of pods in the model cluster
    #[arg(long, value_name = "N", default_value = "2000")]
    pods: NonZeroUsize,
    #[command(flatten)]
    settings: Settings,
    /// Gatekeeper's own CRDs, without which it is not measured [default: crds/gatekeeper beside the library]
    #[arg(long, value_name = "PATH")]
    gatekeeper_crds: Option<PathBuf>,
    /// Leave these peers out
    #[arg(long, value_name = "PEERS", value_delimiter = ',')]
    skip: Vec<Peer>,
    /// Measure audit-manager alone
    #[arg(long)]
    no_peers: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Peer {
    Opa,
    Gator,
    Gatekeeper,
}

/// One auditor's figures, and what it found.
struct Measured {
    cost: Cost,
    findings: Findings,
}

pub async fn run(options: &Options) -> Result<()> {
    let (settings, pods) = (&options.settings, options.pods.get());
    if settings.prepare {
        return settings.fill_cache(pods).await;
    }
    let wants = |peer| !options.no_peers && !options.skip.contains(&peer);
    let workload = Workload::new("audit", settings)?;
    let gatekeeper = programs::on_path("gatekeeper").filter(|_| wants(Peer::Gatekeeper));
    let crds = options.gatekeeper_crds.clone().or_else(|| {
        Some(workload.library.join("../crds/gatekeeper"))
            .filter(|crds| gatekeeper.is_some() && crds.exists())
    });

    let cluster = settings.cluster(pods).await?;
    let stage = workload.install(&cluster, crds.as_deref()).await?;
    let (pass, _) = stage.first_pass_and_floor().await?;

    let mut scorecard = Scorecard::default();
    if wants(Peer::Opa) {
        scorecard.attempt("OPA", peers::against_opa(&stage).await);
    }
    if wants(Peer::Gator) {
        scorecard.attempt("gator", peers::against_gator(&stage).await);
    }
    // Last, because it leaves objects of its own in the cluster.
    if wants(Peer::Gatekeeper) {
        table::heading("\nAgainst Gatekeeper: one audit of the cluster");
        match (gatekeeper, crds) {
            (Some(program), Some(_)) => {
                let outcome = peers::against_gatekeeper(&stage, &program, pass.cost).await;
                if let Some(ratio) = scorecard.attempt("Gatekeeper", outcome) {
                    let target = if cluster.shape.distinct { 20.0 } else { 40.0 };
                    scorecard.add(
                        format!("Gatekeeper's time / ours, {}", cluster.shape),
                        format!("{ratio:.1}x"),
                        &format!("at least {target}x"),
                        ratio >= target,
                    );
                }
            }
            (Some(_), None) => println!("  Not measured: it needs --gatekeeper-crds."),
            (None, _) => println!("  Not measured: gatekeeper is not on PATH."),
        }
    }
    scorecard.finish()
}
