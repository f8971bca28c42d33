//! `scan-operator findings`: a Scan's findings, or how they differ from the previous run's.

use std::{
    cmp::Reverse,
    io::{BufReader, Read},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ctrl_common::describe;
use flotilla_text::one_line;
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig};

use super::diff::{Diff, fingerprinted};
use crate::{
    api::{Scan, State},
    text,
};

#[derive(clap::Args)]
pub struct Options {
    /// The name of a Scan that is Done
    scan: String,

    /// The Scan's namespace [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,

    /// Print only what is new, fixed or of another severity since the previous run of its ScheduledScan
    #[arg(long)]
    diff: bool,

    /// The form of the output
    #[arg(short, long, default_value = "table")]
    output: Format,

    /// The largest file of findings to read [default: any]
    #[arg(long, value_name = "MIB")]
    max_size: Option<u32>,

    #[command(flatten)]
    cluster: ctrl_common::ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub async fn report(options: &Options) -> Result<String> {
    let client = options.cluster.client(env!("CARGO_PKG_NAME"))?;
    let namespace = options
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace())
        .to_owned();
    let api = Api::<Scan>::namespaced(client, &namespace);
    let name = &options.scan;
    let scan = api
        .get_opt(name)
        .await
        .map_err(|error| anyhow!(describe(&error)))?;
    let scan = scan.with_context(|| format!("there is no Scan {name} in namespace {namespace}"))?;
    let status = scan.stored();
    match scan.state() {
        State::Done => {}
        State::Errored => bail!(
            "Scan {name} failed: {}",
            text::quotable(status.error_description.as_deref().unwrap_or_default())
        ),
        state => bail!("Scan {name} is not Done: its state is {state:?}"),
    }
    let findings = fingerprinted(download(&scan, options.max_size).await?);
    if !options.diff {
        let findings = Vec::from_iter(findings.into_iter().map(|finding| finding.value));
        return Ok(match options.output {
            Format::Json => format!("{:#}\n", json!(findings)),
            Format::Table => {
                let rows = table(&[("", &findings)]);
                format!(
                    "{rows}{} finding{}\n",
                    findings.len(),
                    if findings.len() == 1 { "" } else { "s" }
                )
            }
        });
    }

    let previous = previous_run(&api, &scan).await?;
    let before = fingerprinted(download(&previous, options.max_size).await?);
    let Diff {
        new,
        fixed,
        changed,
    } = Diff::between(before, findings);
    let since = previous.name_any();
    Ok(match options.output {
        Format::Json => format!(
            "{:#}\n",
            json!({"previous": since, "new": new, "fixed": fixed, "changed": changed})
        ),
        Format::Table => {
            let mut text = table(&[("new", &new), ("changed", &changed), ("fixed", &fixed)]);
            if !changed.is_empty() {
                text += &format!("{} changed in severity\n", changed.len());
            }
            text + &format!(
                "{} new and {} fixed since {since}\n",
                new.len(),
                fixed.len()
            )
        }
    })
}

/// The newest earlier run that is Done and scanned the same thing: a failed run fixes nothing.
async fn previous_run(api: &Api<Scan>, scan: &Scan) -> Result<Scan> {
    let parent = scan.schedule();
    let (_, schedule) = parent.context("--diff needs a Scan that a ScheduledScan created")?;
    let age = |scan: &Scan| (scan.creation_timestamp(), scan.name_any());
    let scans = api
        .list(&ListParams::default())
        .await
        .map_err(|error| anyhow!(describe(&error)))?;
    let comparable = scans.into_iter().filter(|other| {
        other.schedule() == parent
            && other.state() == State::Done
            && other.metadata.deletion_timestamp.is_none()
            && (&other.spec.scan_type, &other.spec.parameters)
                == (&scan.spec.scan_type, &scan.spec.parameters)
            && age(other) < age(scan)
    });
    comparable.max_by_key(age).with_context(|| {
        format!(
            "ScheduledScan {schedule} has no earlier run that is Done with the same type and parameters; \
             its successfulJobsHistoryLimit must be at least 2"
        )
    })
}

async fn download(scan: &Scan, max_size: Option<u32>) -> Result<Vec<Value>> {
    let max_size = max_size.unwrap_or(u32::MAX);
    let name = scan.name_any();
    let link = scan.stored().finding_download_link.clone();
    let link = link.with_context(|| format!("Scan {name} has no status.findingDownloadLink"))?;
    let uri: http::Uri = link
        .parse()
        .with_context(|| format!("Scan {name}: status.findingDownloadLink"))?;
    let host = one_line(uri.host().unwrap_or_default(), 255);
    let fetch = move || -> Result<Vec<Value>> {
        let config = ureq::Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .build(),
            )
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_per_read(Some(Duration::from_secs(60)))
            .max_redirects(0);
        let reply = config.build().new_agent().get(uri).call();
        let reply = reply.map_err(|error| anyhow!(text::quotable(&error.to_string())))?;
        ensure!(
            reply.status().is_success(),
            "it answered {}",
            reply.status()
        );
        let limit = (u64::from(max_size) << 20) + 1;
        let mut body = BufReader::new(reply.into_body().into_reader().take(limit));
        let findings = serde_json::from_reader(&mut body);
        ensure!(
            body.get_ref().limit() > 0,
            "they are larger than {max_size} MiB; raise --max-size"
        );
        findings.map_err(|error| {
            anyhow!(
                "expected a JSON array: {}",
                text::quotable(&error.to_string())
            )
        })
    };
    let findings = tokio::task::spawn_blocking(fetch).await?;
    findings.with_context(|| format!("cannot read the findings of Scan {name} from {host}"))
}

pub fn field<'a>(finding: &'a Value, name: &str) -> &'a str {
    finding[name].as_str().unwrap_or_default()
}

/// A finding's severity, category, location and name.
fn cells(finding: &Value) -> [String; 4] {
    let [mut severity, category, mut location, name] =
        ["severity", "category", "location", "name"].map(|name| field(finding, name).to_owned());
    if let Some(previous) = finding["previous_severity"].as_str() {
        severity = format!("{previous}->{severity}");
    }
    if location.is_empty() {
        // gitleaks gives no location.
        location = field(&finding["attributes"], "file").to_owned();
    }
    [severity, category, location, name].map(|cell| one_line(&cell, 100))
}

/// Lists each group's findings, the most severe first, with the group's name in the first column.
fn table(groups: &[(&str, &[Value])]) -> String {
    let heading = if groups.len() > 1 { "CHANGE" } else { "" };
    let mut rows = vec![[heading, "SEVERITY", "CATEGORY", "LOCATION", "NAME"].map(str::to_owned)];
    for (change, findings) in groups {
        let mut findings = Vec::from_iter(*findings);
        findings.sort_by_key(|finding| {
            let levels = ["informational", "low", "medium", "high"];
            Reverse(
                levels
                    .iter()
                    .position(|level| level.eq_ignore_ascii_case(field(finding, "severity"))),
            )
        });
        rows.extend(findings.iter().map(|finding| {
            let [severity, category, location, name] = cells(finding);
            [(*change).to_owned(), severity, category, location, name]
        }));
    }
    if rows.len() == 1 {
        return String::new();
    }
    // A single group has no name, so its first column is left out.
    let skipped = usize::from(heading.is_empty());
    flotilla_text::table(rows.iter().map(|row| &row[skipped..]))
}
