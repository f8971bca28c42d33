//! The controller against what Gatekeeper logged on the same cluster.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;
use serde_json::Value;
use testbed::{ControlPlane, Process};

use crate::audit::{Finding, Findings, Installation, create_objects};

pub async fn with_cel(program: &Path, corpus: &Path) -> Result<String> {
    let crds = corpus.join("crds/gatekeeper");
    compare(program, corpus, "pods-300.jsonl.gz", &[], Some(&crds)).await
}

pub async fn rego_only(program: &Path, corpus: &Path) -> Result<String> {
    compare(
        program,
        corpus,
        "pods-300-rego-only.jsonl.gz",
        &["--rego-only"],
        None,
    )
    .await
}

async fn compare(
    program: &Path,
    corpus: &Path,
    golden: &str,
    model_flags: &[&str],
    crds: Option<&Path>,
) -> Result<String> {
    let golden = corpus.join("golden").join(golden);
    let expected = File::open(&golden)
        .map_err(anyhow::Error::from)
        .and_then(|file| json_lines::<Finding>(BufReader::new(GzDecoder::new(file))))
        .with_context(|| format!("could not read {}", golden.display()))?;
    let model = async |what| model_cluster(corpus, what, model_flags).await;
    let (templates, constraints) = (model("templates").await?, model("constraints").await?);

    let cluster = ControlPlane::start().await?;
    let installation = Installation::new(&cluster, program, crds).await?;
    installation
        .install_policies(&templates, &constraints)
        .await?;
    create_objects(&cluster, &model("config").await?).await?;
    create_objects(&cluster, &model("objects").await?).await?;

    let findings = installation
        .findings(installation.one_audit(), &constraints)
        .await?;
    let count = findings.agree_with(&Findings::from_iter(expected), "Gatekeeper")?;
    Ok(format!(
        "{count} violations, {} statuses",
        constraints.len()
    ))
}

/// Documents from the generator that the golden files were made with. Only Python's random
/// numbers give that exact cluster.
async fn model_cluster(corpus: &Path, what: &str, flags: &[&str]) -> Result<Vec<Value>> {
    let output = Process::command("python3")
        .arg(corpus.join("../tools/model-cluster"))
        .arg(what)
        .arg(corpus.join("gatekeeper-library"))
        .arg("--pods=300")
        .args(flags)
        .quiet()
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "model-cluster, which needs PyYAML, failed:\n{}",
        output.stderr
    );
    json_lines(output.stdout.as_bytes())
}

fn json_lines<T: DeserializeOwned>(input: impl Read) -> Result<Vec<T>> {
    Ok(serde_json::Deserializer::from_reader(input)
        .into_iter()
        .collect::<Result<_, _>>()?)
}
