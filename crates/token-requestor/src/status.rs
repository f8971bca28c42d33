//! `token-requestor status`: every request and how it is doing. It reads the source cluster only.

use std::collections::HashMap;

use ctrl_common::{Cluster, ClusterArgs, Failure, Key};
use jiff::Timestamp;
use k8s_openapi::api::{core::v1::Secret, events::v1::Event};
use kube::api::ListParams;

use crate::{
    keys, overlong,
    request::Names,
    settings::Settings,
    source::{Source, format_time},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    cluster: ClusterArgs,

    /// How to print it
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    secret: String,
    service_account: Option<String>,
    target_secret: Option<String>,
    expires_at: Option<String>,
    renew_at: Option<String>,
    problem: Option<String>,
}

pub async fn print(
    options: Options,
    cluster: ClusterArgs,
    settings: &Settings,
) -> anyhow::Result<()> {
    let cluster = ClusterArgs {
        kubeconfig: options.cluster.kubeconfig.or(cluster.kubeconfig),
        context: options.cluster.context.or(cluster.context),
    };
    let cluster = Cluster::new(cluster.client(keys::PROGRAM)?);
    let mut rows = Vec::new();
    for scope in settings.scopes() {
        rows.extend(rows_of(&cluster, scope, settings).await?);
    }
    let text = match options.output {
        Format::Json => serde_json::to_string_pretty(&rows)? + "\n",
        Format::Table => table(rows),
    };
    Ok(ctrl_common::print(&text)?)
}

async fn rows_of(
    cluster: &Cluster,
    scope: Option<&str>,
    settings: &Settings,
) -> Result<Vec<Row>, Failure> {
    // They only add detail, and the caller may not be allowed to read them.
    let warnings = last_warnings(cluster, scope).await.unwrap_or_default();
    let (mut rows, now) = (Vec::new(), Timestamp::now());
    let params = ListParams::default().labels(&settings.selector());
    let add_row = |secret: Secret| {
        let source = Source::read(&Key::of(&secret), &secret, settings);
        let account = Names::account_of(&secret.metadata, settings).ok();
        let problems = [
            problem(&source, warnings.get(&source.uid), now),
            overlong::problem(&source, account.as_ref(), settings.max_token_duration, now),
        ];
        rows.push(Row {
            secret: source.key.to_string(),
            service_account: account.map(|key| key.to_string()),
            target_secret: Names::target_of(&secret.metadata)
                .ok()
                .flatten()
                .map(|key| key.to_string()),
            expires_at: source.expires().map(format_time),
            renew_at: source.record.renew_at.map(format_time),
            problem: problems
                .into_iter()
                .flatten()
                .reduce(|a, b| format!("{a}; {b}")),
        });
    };
    cluster.for_each(scope, params, add_row).await?;
    Ok(rows)
}

/// `warning` tells what only the controller can know, but it may be old, so alone it is no problem.
fn problem(source: &Source, warning: Option<&String>, now: Timestamp) -> Option<String> {
    let record = &source.record;
    let symptom = match (source.workable(), source.expires()) {
        _ if source.deleting => "being deleted",
        (Err(stall), _) => return Some(stall.to_string()),
        (_, Some(expires)) if expires <= now => "the token has expired",
        (Ok(request), _) if request.names.target.is_none() && source.content.token.is_none() => {
            "no token yet"
        }
        (_, None) if record.renew_at.is_none() => "no token yet",
        _ if source.is_overdue(now) => "the renewal is overdue",
        (Ok(request), _) => {
            return (record.target_problem.clone())
                .or_else(|| Some(request.warnings.first()?.note.clone()));
        }
    };
    let warning = (record.target_problem.as_ref())
        .filter(|_| !source.deleting)
        .or(warning);
    Some(warning.map_or(symptom.to_owned(), |warning| {
        format!("{symptom}: {warning}")
    }))
}

/// The note of the controller's newest Warning, by the UID of its Secret.
async fn last_warnings(
    cluster: &Cluster,
    scope: Option<&str>,
) -> Result<HashMap<String, String>, Failure> {
    let ours = ListParams::default().fields(&format!(
        "type=Warning,reportingController={}",
        keys::PROGRAM
    ));
    let mut events = Vec::<Event>::new();
    cluster
        .for_each(scope, ours, |event| events.push(event))
        .await?;
    events.sort_by_key(|event| event.event_time.as_ref().map(|time| time.0));
    Ok(events
        .into_iter()
        .filter_map(|event| Some((event.regarding?.uid?, event.note?)))
        .collect())
}

fn table(rows: Vec<Row>) -> String {
    let header = ["SECRET", "SERVICEACCOUNT", "EXPIRES", "RENEWS", "PROBLEM"].map(str::to_owned);
    let rows = rows.into_iter().map(|row| {
        let cells = [
            Some(row.secret),
            row.service_account,
            row.expires_at,
            row.renew_at,
            row.problem,
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    });
    flotilla_text::table(std::iter::once(header).chain(rows))
}
