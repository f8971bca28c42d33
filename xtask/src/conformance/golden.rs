//! The controller against what Gatekeeper logged on the same cluster.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;
use serde_json::Value;
use testbed::{ControlPlane, Process, eventually_within, free_port, http_get};

use crate::audit::{Finding, Findings, Installation, create_objects};

/// How long after the statuses the metrics may follow.
const METRICS_DELAY: Duration = Duration::from_secs(20);

/// Which of the templates' sources are installed.
#[derive(Clone, Copy)]
enum Engines {
    All,
    RegoOnly,
}

pub async fn with_cel(program: &Path, corpus: &Path) -> Result<String> {
    let crds = corpus.join("crds/gatekeeper");
    compare(
        program,
        corpus,
        "pods-300.jsonl.gz",
        Engines::All,
        Some(&crds),
    )
    .await
}

pub async fn rego_only(program: &Path, corpus: &Path) -> Result<String> {
    compare(
        program,
        corpus,
        "pods-300-rego-only.jsonl.gz",
        Engines::RegoOnly,
        None,
    )
    .await
}

async fn compare(
    program: &Path,
    corpus: &Path,
    golden: &str,
    engines: Engines,
    crds: Option<&Path>,
) -> Result<String> {
    let golden = corpus.join("golden").join(golden);
    let expected = File::open(&golden)
        .map_err(anyhow::Error::from)
        .and_then(|file| json_lines::<Finding>(BufReader::new(GzDecoder::new(file))))
        .with_context(|| format!("could not read {}", golden.display()))?;
    let model_flags: &[&str] = match engines {
        Engines::All => &[],
        Engines::RegoOnly => &["--rego-only"],
    };
    let model = async |what| model_cluster(corpus, what, model_flags).await;
    let (templates, constraints) = (model("templates").await?, model("constraints").await?);

    let cluster = ControlPlane::start().await?;
    let installation = Installation::new(&cluster, program, crds).await?;
    installation
        .install_policies(&templates, &constraints)
        .await?;
    create_objects(&cluster, &model("config").await?).await?;
    create_objects(&cluster, &model("objects").await?).await?;

    let port = free_port()?;
    let launch = installation
        .one_audit()
        .arg(format!("--metrics-bind-address=127.0.0.1:{port}"));
    let (_controller, findings) = installation.findings(launch, &constraints).await?;
    let count = findings.agree_with(&Findings::from_iter(expected), "Gatekeeper")?;
    let mut summary = format!("{count} violations, {} statuses", constraints.len());
    if let Engines::RegoOnly = engines {
        ensure_all_direct(port, templates.len()).await?;
        summary += &format!(
            ", all {} templates on the direct evaluator",
            templates.len()
        );
    }
    Ok(summary)
}

/// The interpreter gives the same findings, so only the metric shows that a template fell back on it.
async fn ensure_all_direct(metrics_port: u16, templates: usize) -> Result<()> {
    const METRIC: &str = "flotilla_audit_templates_by_evaluator";
    let expected = [("cel", 0), ("direct", templates), ("interpreter", 0)]
        .map(|(evaluator, count)| format!(r#"{METRIC}{{evaluator="{evaluator}"}} {count}"#));
    eventually_within(
        METRICS_DELAY,
        "every template runs on the direct evaluator",
        async || {
            let (_, page) = http_get(metrics_port, "/metrics").await?;
            let mut served = Vec::from_iter(page.lines().filter(|line| line.starts_with(METRIC)));
            served.sort_unstable();
            ensure!(
                served == expected,
                "the metrics have {served:?}, not {expected:?}"
            );
            Ok(())
        },
    )
    .await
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
