//! The policies that are not Gatekeeper's: against Kyverno's CLI, and against the floor.

mod floor;
mod kyverno;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::Value;
use testbed::{Launch, Process, read_manifests, workspace_root};
use walkdir::WalkDir;
use xtask::audit::Installation;
use xtask::cost::Cost;
use xtask::table;

use crate::audit::scorecard::Scorecard;
use crate::audit::stage::Settings;

#[derive(Parser)]
pub struct Options {
    /// The number of pods for the comparison with the floor
    #[arg(long, value_name = "N", default_value = "20000")]
    pods: NonZeroUsize,
    /// The number of pods for the comparison with Kyverno's CLI, which takes a minute or two for the default
    #[arg(long, value_name = "N", default_value = "500")]
    kyverno_pods: NonZeroUsize,
    /// The folder that holds kyverno/ and vap/ [default: ../shared/corpus]
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// Run only this section
    #[arg(long, value_name = "SECTION")]
    only: Option<Section>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    Kyverno,
    Floor,
}

/// What both sections start from.
struct Bench<'a> {
    program: PathBuf,
    corpus: PathBuf,
    settings: &'a Settings,
}

pub async fn run(options: &Options) -> Result<()> {
    let settings = &options.settings;
    if settings.prepare {
        return settings.fill_cache(options.pods.get()).await;
    }
    let corpus = options
        .corpus
        .clone()
        .unwrap_or_else(|| workspace_root().join("../shared/corpus"));
    if options.corpus.is_none() && !corpus.exists() {
        println!(
            "sources: SKIPPED, as it needs the public policies; name their folder with --corpus."
        );
        return Ok(());
    }
    let bench = Bench {
        program: settings.program()?,
        corpus,
        settings,
    };
    table::heading(&format!("sources: {}", settings.describe()?));
    let mut scorecard = Scorecard::default();
    if options.only != Some(Section::Floor) {
        let outcome = kyverno::measure(&bench, options.kyverno_pods.get(), &mut scorecard).await;
        scorecard.attempt("Kyverno's CLI", outcome);
    }
    if options.only != Some(Section::Kyverno) {
        let outcome = floor::measure(&bench, options.pods.get(), &mut scorecard).await;
        scorecard.attempt("The floor", outcome);
    }
    scorecard.finish()
}

impl Bench<'_> {
    /// The documents of one kind below a folder of the corpus, each with its file.
    fn policies(&self, folder: &str, kind: &str) -> Result<Vec<(PathBuf, Value)>> {
        let mut found = Vec::new();
        let is_shown = |path: &Path| {
            path.file_name()
                .is_some_and(|it| !it.to_string_lossy().starts_with('.'))
        };
        let entries = WalkDir::new(self.corpus.join(folder))
            .sort_by_file_name()
            .into_iter();
        for entry in entries.filter_entry(|it| is_shown(it.path())) {
            let file = entry?.into_path();
            if file.extension().is_some_and(|it| it == "yaml") {
                let documents = read_manifests(&file)?
                    .into_iter()
                    .filter(|it| it["kind"] == kind);
                found.extend(documents.map(|it| (file.clone(), it)));
            }
        }
        ensure!(!found.is_empty(), "{folder} has no {kind}");
        Ok(found)
    }

    fn check_command(&self, installation: &Installation) -> Launch {
        let command = Process::command(&self.program).env("KUBECONFIG", &installation.kubeconfig);
        command.args(["check", "--cluster", "-o", "json"])
    }

    /// The median cost of complete audits, from the start of the process to its end, and the last report.
    async fn check(&self, command: impl Fn() -> Launch) -> Result<(Cost, String)> {
        let (mut costs, mut report) = (Vec::new(), String::new());
        for _ in 0..self.settings.runs.get() {
            let (cost, output) = Cost::of_command(command(), &[0, 1])
                .await
                .context("check --cluster")?;
            costs.push(cost);
            report = output;
        }
        Ok((Cost::median(&costs), report))
    }
}
