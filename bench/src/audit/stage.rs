//! What every audit benchmark starts from: the program, the policies, and a cluster that has both.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde_json::Value;
use testbed::{Launch, Process, workspace_root};
use xtask::audit::{Audit, Installation, Search, first_audit, library, text};
use xtask::cost::Cost;
use xtask::table;

use super::cluster::{self, ModelCluster};
use super::lists::Floor;
use super::model::{self, Shape};
use super::requests::Request;

#[derive(clap::Args)]
pub struct Settings {
    /// Give every pod a Deployment of its own, so that no two are alike
    #[arg(long)]
    distinct: bool,
    /// The seed of the model cluster
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Policies with gator Suites [default: ../shared/corpus/gatekeeper-library if it is there, else examples/audit]
    #[arg(long, value_name = "DIR")]
    library: Option<PathBuf>,
    /// How often to measure each first pass and floor. The peers, which take minutes, run once
    #[arg(long, value_name = "N", default_value = "3")]
    pub runs: NonZeroUsize,
    /// Keep loaded clusters in this folder, and start from those that it has
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Fill the cache, and measure nothing
    #[arg(long, requires = "cache")]
    pub prepare: bool,
    /// Use the debug build, to try out the benchmark itself
    #[arg(long)]
    debug: bool,
}

impl Settings {
    pub fn program(&self) -> Result<PathBuf> {
        program(self.debug)
    }

    /// The seed, the cores and the build, for a heading.
    pub fn describe(&self) -> Result<String> {
        let (seed, cores) = (self.seed, std::thread::available_parallelism()?);
        let build = if self.debug { ", DEBUG BUILD" } else { "" };
        Ok(format!("seed {seed}, {cores} cores{build}"))
    }

    pub fn shape(&self, pods: usize) -> Shape {
        Shape {
            pods,
            distinct: self.distinct,
            seed: self.seed,
        }
    }

    pub async fn fill_cache(&self, pods: usize) -> Result<()> {
        if let Some(cache) = &self.cache {
            let shape = self.shape(pods);
            println!(
                "{shape}: {}",
                cluster::cached(shape, cache).await?.display()
            );
        }
        Ok(())
    }

    pub async fn cluster(&self, pods: usize) -> Result<ModelCluster> {
        ModelCluster::start(self.shape(pods), self.cache.as_deref()).await
    }
}

/// The program to measure, and the policies to give it.
pub struct Workload {
    pub program: PathBuf,
    pub library: PathBuf,
    pub templates: Vec<Value>,
    pub constraints: Vec<Value>,
    pub runs: usize,
}

impl Workload {
    /// Builds the program, and says what is measured under `title`.
    pub fn new(title: &str, settings: &Settings) -> Result<Self> {
        let library = settings.library.clone().unwrap_or_else(default_library);
        let (templates, constraints) = library::policies(&library)?;
        let program = settings.program()?;
        table::heading(&format!(
            "{title}: {} policies, {}",
            constraints.len(),
            settings.describe()?,
        ));
        let runs = settings.runs.get();
        println!(
            "Policies from {}. Our passes and floors are medians of {runs} runs.",
            library.display()
        );
        Ok(Self {
            program,
            library,
            templates,
            constraints,
            runs,
        })
    }

    /// Installs the policies, with the CRDs at `crds` or else the shipped ones.
    pub async fn install<'a>(
        &'a self,
        cluster: &'a ModelCluster,
        crds: Option<&Path>,
    ) -> Result<Stage<'a>> {
        let installation = Installation::new(&cluster.control_plane, &self.program, crds).await?;
        installation
            .install_policies(&self.templates, &self.constraints)
            .await?;
        cluster.control_plane.apply(&model::config()).await?;
        Ok(Stage {
            workload: self,
            cluster,
            installation,
        })
    }
}

/// The audit-manager to measure. It is built, unless `FLOTILLA_BINARIES` has it.
pub fn program(debug: bool) -> Result<PathBuf> {
    if debug {
        testbed::binary("audit-manager")
    } else {
        testbed::release_binary("audit-manager")
    }
}

pub fn default_library() -> PathBuf {
    let public = workspace_root().join("../shared/corpus/gatekeeper-library");
    public
        .canonicalize()
        .unwrap_or_else(|_| workspace_root().join("examples/audit"))
}

/// Violations by the kind of their constraint.
pub type Totals = BTreeMap<String, u64>;

/// The medians of several fresh controllers' first passes.
pub struct FirstPass {
    pub cost: Cost,
    pub with_startup: Cost,
    pub totals: Totals,
    pub objects: u64,
    /// Those of the last run.
    requests: Vec<Request>,
}

pub struct Stage<'a> {
    pub workload: &'a Workload,
    pub cluster: &'a ModelCluster,
    pub installation: Installation<'a>,
}

impl Stage<'_> {
    /// Starts a controller, and waits until its first pass is in every constraint's status.
    pub async fn start(&self, launch: Launch) -> Result<(Process, Audit)> {
        let (controller, audit) = first_audit(launch, Search::End).await?;
        let constraints = &self.workload.constraints;
        self.installation
            .await_statuses(&controller, constraints, Some(&audit.id))
            .await?;
        Ok((controller, audit))
    }

    /// The constraints as stored, once each has complete coverage.
    pub async fn statuses(&self, controller: &Process) -> Result<Vec<Value>> {
        self.installation
            .await_statuses(controller, &self.workload.constraints, None)
            .await
    }

    pub async fn first_pass(&self) -> Result<FirstPass> {
        let (mut costs, mut with_startup, mut requests) = (Vec::new(), Vec::new(), Vec::new());
        let mut stored = Vec::new();
        for run in 0..self.workload.runs {
            let spawned = SystemTime::now();
            let (controller, audit) = self.start(self.installation.one_audit()).await?;
            let previous = std::mem::replace(&mut stored, self.statuses(&controller).await?);
            if run > 0 {
                compare_totals(&totals(&stored), &totals(&previous))?;
            }
            requests = self.cluster.requests.during(spawned..audit.period.end)?;
            // Listing may begin before the log says so.
            let first_list = requests.iter().find(|request| request.verb == "list");
            let start = first_list.map_or(audit.period.start, |list| {
                audit.period.start.min(list.time.into())
            });
            let wall = audit.period.end.duration_since(start)?;
            // It audits at once, before a reading of the CPU time can be taken, so all of it counts.
            costs.push(Cost {
                wall,
                ..audit.cost_with_startup
            });
            with_startup.push(audit.cost_with_startup);
        }
        Ok(FirstPass {
            cost: Cost::median(&costs),
            with_startup: Cost::median(&with_startup),
            totals: totals(&stored),
            objects: most_evaluated(&stored),
            requests,
        })
    }

    /// Measures and prints the first pass, and then its floor.
    pub async fn first_pass_and_floor(&self) -> Result<(FirstPass, Floor)> {
        table::heading(&format!("\nThe first pass over {}", self.cluster.shape));
        let pass = self.first_pass().await?;
        table::print(
            ["", "WALL", "CPU", "PEAK MEMORY"],
            &[
                pass.cost.row("the pass"),
                pass.with_startup.row("with start-up"),
            ],
        );
        println!(
            "  {} violations in {} objects.",
            pass.totals.values().sum::<u64>(),
            pass.objects
        );
        let floor = Floor::measure(
            &self.cluster.control_plane,
            &pass.requests,
            self.workload.runs,
        )
        .await?;
        println!("  {floor}");
        Ok((pass, floor))
    }

    pub async fn path_of(&self, object: &Value) -> Result<String> {
        let collection = self.cluster.control_plane.collection_path(object).await?;
        Ok(format!(
            "{collection}/{}",
            text(&object["metadata"]["name"])
        ))
    }
}

pub fn totals(constraints: &[Value]) -> Totals {
    let total = |constraint: &Value| {
        let count = constraint["status"]["totalViolations"].as_u64();
        Some((
            text(&constraint["kind"]).to_owned(),
            count.filter(|count| *count > 0)?,
        ))
    };
    constraints.iter().filter_map(total).collect()
}

/// The most objects that one constraint matched. The public library has one that matches all.
pub fn most_evaluated(constraints: &[Value]) -> u64 {
    let evaluated =
        |constraint: &Value| constraint["status"]["coverage"]["evaluatedObjects"].as_u64();
    constraints.iter().filter_map(evaluated).max().unwrap_or(0)
}

pub fn compare_totals(found: &Totals, expected: &Totals) -> Result<()> {
    ensure!(
        !expected.is_empty(),
        "no violation is expected, so there is nothing to compare"
    );
    let count = |totals: &Totals, kind| totals.get(kind).copied().unwrap_or(0);
    let kinds: std::collections::BTreeSet<_> = found.keys().chain(expected.keys()).collect();
    let differences: Vec<_> = kinds
        .into_iter()
        .map(|kind| (kind, count(found, kind), count(expected, kind)))
        .filter(|(_, found, expected)| found != expected)
        .map(|(kind, found, expected)| format!("{kind} has {found} violations, not {expected}"))
        .collect();
    ensure!(differences.is_empty(), "{}", differences.join("; "));
    Ok(())
}
