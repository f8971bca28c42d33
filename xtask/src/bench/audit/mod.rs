//! The cost of one audit of a model cluster, and of the same work done by our peers.

mod files;
mod gatekeeper;
mod lists;
mod model;
mod opa;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use testbed::{ControlPlane, programs, workspace_root};

use super::Cost;
use crate::audit::{Audit, Findings, Installation, create_objects, library, text};
use crate::table;

/// How often each of our own figures is measured. The peers, which take minutes, run once.
const RUNS: usize = 3;

#[derive(Parser)]
pub struct Options {
    /// The number of pods in the model cluster
    #[arg(long, value_name = "N", default_value = "2000")]
    pods: NonZeroUsize,
    /// Give every pod a Deployment of its own, so that no two are alike
    #[arg(long)]
    distinct: bool,
    /// The seed of the model cluster
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Policies with gator Suites [default: ../shared/corpus/gatekeeper-library if it is there, else examples/audit]
    #[arg(long, value_name = "DIR")]
    library: Option<PathBuf>,
    /// Gatekeeper's own CRDs, without which it is not measured [default: crds/gatekeeper beside the library]
    #[arg(long, value_name = "PATH")]
    gatekeeper_crds: Option<PathBuf>,
    /// Measure audit-manager alone
    #[arg(long)]
    no_peers: bool,
    /// Use the debug build, to try out the benchmark itself
    #[arg(long)]
    debug: bool,
}

/// One auditor's figures, and what it found.
struct Measured {
    cost: Cost,
    findings: Findings,
}

pub async fn run(options: &Options) -> Result<()> {
    let library = options.library.clone().unwrap_or_else(default_library);
    let (templates, constraints) = library::policies(&library)?;
    let gatekeeper = programs::on_path("gatekeeper").filter(|_| !options.no_peers);
    let crds = options.gatekeeper_crds.clone().or_else(|| {
        Some(library.join("../crds/gatekeeper"))
            .filter(|crds| gatekeeper.is_some() && crds.exists())
    });
    let build = if options.debug {
        testbed::binary
    } else {
        testbed::release_binary
    };
    let program = build("audit-manager")?;

    let objects = model::objects(options.pods.get(), options.distinct, options.seed);
    table::heading(&format!(
        "audit: {} {}pods among {} objects (seed {}), {} policies, {} cores{}",
        options.pods,
        if options.distinct { "distinct " } else { "" },
        objects.len(),
        options.seed,
        constraints.len(),
        std::thread::available_parallelism()?,
        if options.debug { ", DEBUG BUILD" } else { "" },
    ));
    println!(
        "Policies from {}. Our figures are medians of {RUNS} runs.",
        library.display()
    );

    let cluster = ControlPlane::start().await?;
    let installation = Installation::new(&cluster, &program, crds.as_deref()).await?;
    let setup = installation.one_audit().spawn()?;
    installation
        .create_policies(&setup, &templates, &constraints)
        .await?;
    drop(setup);
    cluster.apply(&model::config()).await?;
    create_objects(&cluster, &objects).await?;
    drop(objects);

    // This also warms the API server up, for us and for Gatekeeper.
    let lists = lists::measure(&cluster, &installation, &constraints).await?;
    let (ours, with_startup) = audit_repeatedly(&installation, &constraints).await?;
    table::heading("\nThe controller");
    table::print(
        ["", "WALL", "CPU", "PEAK MEMORY"],
        &[
            ours.cost.row("one audit"),
            with_startup.row("with start-up"),
        ],
    );
    println!("  {} violations. {lists}", ours.findings.iter().count());
    if options.no_peers {
        return Ok(());
    }

    let bench = Bench {
        cluster: &cluster,
        installation: &installation,
        templates,
        constraints,
    };
    let stored = lists::stored_objects(&cluster).await?;
    let mut outcomes = vec![
        bench.against_opa(&stored).await,
        bench.against_gator(&program, &stored).await,
    ];
    drop(stored);
    // Last, because it leaves objects of its own in the cluster.
    table::heading("\nAgainst Gatekeeper: one audit of the cluster");
    match (gatekeeper, crds) {
        (Some(gatekeeper), Some(_)) => {
            let theirs = gatekeeper::measure(&gatekeeper, &cluster)
                .await
                .context("Gatekeeper");
            outcomes.push(theirs.and_then(|theirs| compare(&ours, &theirs, "Gatekeeper")));
        }
        (Some(_), None) => println!("  Not measured: it needs --gatekeeper-crds."),
        (None, _) => println!("  Not measured: gatekeeper is not on PATH."),
    }
    let failures: Vec<_> = outcomes
        .iter()
        .filter_map(|o| Some(format!("{:#}", o.as_ref().err()?)))
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn default_library() -> PathBuf {
    let public = workspace_root().join("../shared/corpus/gatekeeper-library");
    public
        .canonicalize()
        .unwrap_or_else(|_| workspace_root().join("examples/audit"))
}

struct Bench<'a> {
    cluster: &'a ControlPlane,
    installation: &'a Installation<'a>,
    templates: Vec<Value>,
    constraints: Vec<Value>,
}

impl Bench<'_> {
    async fn against_opa(&self, objects: &[Value]) -> Result<()> {
        table::heading("\nAgainst OPA: Rego only, with start-up (OPA reads a file, on one thread)");
        let stripped: Vec<_> = self
            .templates
            .iter()
            .filter_map(library::without_cel)
            .collect();
        self.set_targets(&stripped).await?;
        let outcome = audit_repeatedly(self.installation, &self.constraints).await;
        self.set_targets(&self.templates).await?;
        let (ours, cost) = outcome?;

        let mut policies = Vec::new();
        for (template, constraint) in self.templates.iter().zip(&self.constraints) {
            if let Some(source) = library::rego_source(template) {
                // As stored, so with the defaults of its parameters.
                policies.push((
                    source,
                    self.cluster.get(&self.path_of(constraint).await?).await?,
                ));
            }
        }
        let has_rego = |kind: &str| {
            policies
                .iter()
                .any(|(_, constraint)| constraint["kind"] == kind)
        };
        let findings = ours
            .findings
            .iter()
            .filter(|[kind, ..]| has_rego(kind))
            .cloned()
            .collect();
        let theirs = opa::measure(&policies, objects).await.context("OPA")?;
        compare(&Measured { cost, findings }, &theirs, "OPA")
    }

    async fn against_gator(&self, program: &Path, objects: &[Value]) -> Result<()> {
        table::heading("\nAgainst gator: `audit-manager check` and `gator test` on the same file");
        let Some(gator) = programs::on_path("gator") else {
            println!("  Not measured: gator is not on PATH.");
            return Ok(());
        };
        let input = files::Input::new(
            self.templates
                .iter()
                .chain(&self.constraints)
                .chain(objects),
        )?;
        let ours = input.check(program).await.context("audit-manager check")?;
        compare(
            &ours,
            &input.gator_test(&gator).await.context("gator test")?,
            "gator",
        )
    }

    async fn set_targets(&self, templates: &[Value]) -> Result<()> {
        for template in templates {
            let patch = json!({"spec": {"targets": template["spec"]["targets"]}});
            self.cluster
                .patch(&self.path_of(template).await?, &patch)
                .await?;
        }
        Ok(())
    }

    async fn path_of(&self, object: &Value) -> Result<String> {
        let collection = self.cluster.collection_path(object).await?;
        Ok(format!(
            "{collection}/{}",
            text(&object["metadata"]["name"])
        ))
    }
}

/// The median cost of a fresh controller's first audit, and the same with its start-up.
async fn audit_repeatedly(
    installation: &Installation<'_>,
    constraints: &[Value],
) -> Result<(Measured, Cost)> {
    let mut audits = Vec::<Audit>::new();
    for _ in 0..RUNS {
        let audit = installation
            .audit(installation.one_audit(), constraints)
            .await?;
        if let Some(first) = audits.first() {
            audit
                .findings
                .agree_with(&first.findings, "our first run")?;
        }
        audits.push(audit);
    }
    let (costs, with_startup): (Vec<_>, Vec<_>) = audits
        .iter()
        // We audit at once, before a reading of the CPU time can be taken, so all of it counts.
        .map(|audit| {
            (
                Cost {
                    cpu: audit.cost_with_startup.cpu,
                    ..audit.cost
                },
                audit.cost_with_startup,
            )
        })
        .unzip();
    let findings = audits.swap_remove(0).findings;
    Ok((
        Measured {
            cost: Cost::median(&costs),
            findings,
        },
        Cost::median(&with_startup),
    ))
}

/// Prints both sides' figures, and their ratio only if they found the same.
fn compare(ours: &Measured, theirs: &Measured, who: &str) -> Result<()> {
    let agreement = ours.findings.agree_with(&theirs.findings, who);
    let mut rows = vec![ours.cost.row("audit-manager"), theirs.cost.row(who)];
    rows.extend(agreement.is_ok().then(|| theirs.cost.ratio_row(&ours.cost)));
    table::print(["", "WALL", "CPU", "PEAK MEMORY"], &rows);
    println!(
        "  Both found the same {} violations in the model's objects.",
        agreement?
    );
    Ok(())
}
