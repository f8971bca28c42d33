//! `check` on a repository of many files, beside `gator test` and Conftest.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;
use testbed::{Process, Scratch, programs};
use xtask::audit::{library, text};
use xtask::table;

use super::files::Input;
use super::model::Shape;
use super::scorecard::Scorecard;
use super::{conftest, peers, stage};

const MANIFESTS_PER_FILE: usize = 10;

#[derive(Parser)]
pub struct Options {
    /// The number of files, each of ten manifests
    #[arg(long, value_name = "N", default_value = "1000")]
    files: NonZeroUsize,
    /// Policies with gator Suites [default: as for the benchmark audit]
    #[arg(long, value_name = "DIR")]
    library: Option<PathBuf>,
    /// How often to measure audit-manager. The peers run once
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroUsize,
    /// Use the debug build, to try out the benchmark itself
    #[arg(long)]
    debug: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let (count, runs) = (options.files.get(), options.runs.get());
    let library = options.library.clone();
    let policies = common_policies(&library.unwrap_or_else(stage::default_library))?;
    let program = stage::program(options.debug)?;
    let (manifests, rules) = (count * MANIFESTS_PER_FILE, policies.len());
    table::heading(&format!(
        "repository: {manifests} manifests in {count} files, {rules} policies"
    ));
    let files = files(count)?;
    let input = repository(&policies, &files, 1)?;
    let ours = input.check(&program, runs).await?;

    let mut scorecard = Scorecard::default();
    table::heading("\nAgainst gator");
    let measure = "gator's time / ours".to_owned();
    if let Some(gator) = programs::on_path("gator") {
        let theirs = input.gator_test(&gator).await;
        let compared = theirs.and_then(|it| peers::compare(&ours, &it, "gator").map(|()| it.cost));
        if let Some(cost) = scorecard.attempt("gator", compared) {
            let ratio = cost.wall.div_duration_f64(ours.cost.wall);
            scorecard.add(
                measure,
                format!("{ratio:.1}x"),
                "at least 50x",
                ratio >= 50.0,
            );
        }
    } else {
        println!("  Not measured: gator is not on PATH.");
        scorecard.skip(measure);
    }

    table::heading("\nAgainst Conftest");
    if let Some(conftest) = programs::on_path("conftest") {
        let manifests = input.path().join("manifests");
        let theirs = conftest::measure(Process::command(conftest), &policies, &manifests).await;
        scorecard.attempt(
            "Conftest",
            theirs.and_then(|it| peers::compare(&ours, &it, "Conftest")),
        );
    } else {
        println!("  Not measured: conftest is not on PATH.");
        scorecard.skip("Conftest's time / ours".to_owned());
    }

    table::heading("\nTen times the files");
    let large = repository(&policies, &files, 10)?
        .check(&program, runs)
        .await?;
    let rows = [(count, &ours), (10 * count, &large)];
    let rows = rows.map(|(count, it)| it.cost.row(&format!("{count} files")));
    table::print(["", "WALL", "CPU", "PEAK MEMORY"], &rows);
    let growth = large.cost.wall.div_duration_f64(ours.cost.wall);
    scorecard.add_ratio("time for ten times the files".to_owned(), growth, 12.0);
    scorecard.finish()
}

/// The templates, with their constraints, that Conftest can run too: Rego that looks at one object.
fn common_policies(folder: &Path) -> Result<Vec<(Value, Value)>> {
    let (templates, constraints) = library::policies(folder)?;
    let common = |(template, constraint): (Value, Value)| {
        let source = library::rego_source(&template)?.to_string();
        let template = library::without_cel(&template).unwrap_or(template);
        (!source.contains("data.inventory")).then_some((template, constraint))
    };
    Ok(templates
        .into_iter()
        .zip(constraints)
        .filter_map(common)
        .collect())
}

/// The model's objects as YAML, without what only a cluster would hold. No two pods are alike.
fn files(count: usize) -> Result<Vec<String>> {
    let wanted = count * MANIFESTS_PER_FILE;
    let shape = Shape {
        pods: wanted,
        distinct: true,
        seed: 1,
    };
    let objects = shape
        .blocks()
        .flatten()
        .filter(|it| it["kind"] != "ReplicaSet");
    // A block starts with its Namespaces, which would fill a small repository.
    let objects = objects.filter(|it| it["kind"] != "Namespace");
    let document = |mut object: Value| {
        object.as_object_mut().and_then(|it| it.remove("status"));
        let yaml = go_compat::yaml::marshal(&object);
        yaml.with_context(|| format!("cannot write a {} as YAML", text(&object["kind"])))
    };
    let documents = objects
        .take(wanted)
        .map(document)
        .collect::<Result<Vec<_>>>()?;
    Ok(documents
        .chunks(MANIFESTS_PER_FILE)
        .map(|it| it.join("---\n"))
        .collect())
}

/// Each copy of the files has teams and applications of its own.
fn repository(policies: &[(Value, Value)], files: &[String], copies: usize) -> Result<Input> {
    let folder = Scratch::new()?;
    for (number, (template, constraint)) in policies.iter().enumerate() {
        folder.write(
            format!("repository/policies/{number}.json"),
            format!("{template}\n{constraint}\n"),
        )?;
    }
    for copy in 0..copies {
        for (number, file) in files.iter().enumerate() {
            let file = file.replace("team-", &format!("team-{copy}-"));
            let name = format!("repository/manifests/{copy}-{}/{number}.yaml", number / 20);
            folder.write(name, file.replace("app-", &format!("app-{copy}-")))?;
        }
    }
    Ok(Input::at(folder.path().join("repository"), folder))
}
