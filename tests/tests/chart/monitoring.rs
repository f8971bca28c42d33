//! The dashboard, the alerts and the reference, against what running controllers serve.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{eventually, helm, http_get, read_manifests, workspace_root};

use crate::{items, pods::Running, text};

/// The labels of each series' name.
type Served = BTreeMap<String, BTreeSet<String>>;

/// Prometheus adds these itself.
const TARGET_LABELS: [&str; 2] = ["job", "namespace"];
const KEYWORDS: [&str; 8] = ["by", "or", "and", "unless", "sum", "min", "max", "count"];

pub async fn check(controllers: &[Running]) -> Result<()> {
    let queries = queries()?;
    let pages = eventually(
        "every metric of the dashboard and the alerts is served",
        async || {
            let mut pages = String::new();
            for controller in controllers {
                pages += &http_get(controller.port, "/metrics").await?.1;
            }
            let served = served(&pages);
            queries
                .iter()
                .try_for_each(|query| can_answer(&served, query))?;
            Ok(pages)
        },
    )
    .await?;
    is_in_the_reference(&pages)
}

fn queries() -> Result<Vec<String>> {
    let dashboard: Value =
        serde_json::from_slice(&fs::read(helm::chart().join("files/dashboard.json"))?)?;
    let files = read_manifests(helm::chart().join("files/alerts"))?;
    let targets = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]));
    let groups = files.iter().flat_map(|file| items(&file["groups"]));
    let rules = groups.flat_map(|group| items(&group["rules"]));
    ensure!(
        targets.clone().count() > 0 && rules.clone().count() > 0,
        "found no queries"
    );
    Ok(targets
        .chain(rules)
        .map(|it| text(&it["expr"]).to_owned())
        .collect())
}

fn served(pages: &str) -> Served {
    let mut served = Served::from([("up".to_owned(), BTreeSet::new())]);
    for line in pages.lines().filter(|line| !line.starts_with('#')) {
        let mut words = words(line).into_iter();
        if let Some((name, _)) = words.next() {
            let labels = words
                .filter(|(_, next)| *next == '=')
                .map(|(label, _)| label);
            served.entry(name).or_default().extend(labels);
        }
    }
    served
}

/// The identifiers outside quotes and ranges, each with the sign that follows it.
fn words(query: &str) -> Vec<(String, char)> {
    let unquoted: String = query.split('"').step_by(2).collect();
    let mut rest = &*unquoted.split(['[', ']']).step_by(2).collect::<String>();
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let mut words = Vec::new();
    while let Some(start) = rest.find(is_in_word) {
        let length = rest[start..].find(|letter| !is_in_word(letter));
        let word;
        (word, rest) = rest[start..].split_at(length.unwrap_or(rest.len() - start));
        if word.starts_with(char::is_alphabetic) {
            words.push((word.to_owned(), rest.chars().next().unwrap_or(' ')));
        }
    }
    words
}

/// Fails unless the query's metrics are served, with the labels that it selects or groups by.
fn can_answer(served: &Served, query: &str) -> Result<()> {
    let (mut offered, mut wanted) = (BTreeSet::from(TARGET_LABELS.map(str::to_owned)), Vec::new());
    let mut grouping = false;
    for (word, next) in words(query) {
        if grouping || matches!(next, '=' | '!') {
            grouping &= next != ')';
            wanted.push(word);
        } else if KEYWORDS.contains(&word.as_str()) {
            grouping = word == "by";
        } else if next != '(' {
            let labels = served
                .get(&word)
                .with_context(|| format!("no {word}, for {query}"))?;
            offered.extend(labels.iter().cloned());
        }
    }
    wanted.retain(|label| !offered.contains(label));
    ensure!(wanted.is_empty(), "no labels {wanted:?}, for {query}");
    Ok(())
}

fn is_in_the_reference(pages: &str) -> Result<()> {
    let reference = fs::read_to_string(workspace_root().join("docs/reference/metrics.md"))?;
    let served = served(pages);
    let types = pages
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    for (name, kind) in types.filter(|(name, _)| !name.starts_with("process_")) {
        let start = format!("| `{name}` | {kind} |");
        let row = reference
            .lines()
            .find_map(|line| line.strip_prefix(&start)?.split('|').next());
        let row = row.with_context(|| format!("the reference lacks the {kind} {name}"))?;
        let listed = BTreeSet::from_iter(row.split('`').skip(1).step_by(2).map(str::to_owned));
        let labels = served.get(name).or(served.get(&format!("{name}_count")));
        ensure!(
            Some(&listed) == labels,
            "{name} has the labels {labels:?}, and the reference says {listed:?}"
        );
    }
    Ok(())
}

#[test]
fn a_query_needs_its_metrics_and_labels() {
    let served = served("# TYPE a_total counter\na_total{code=\"b c\"} 1e3\nb 2\n");
    for (query, expected) in [
        (
            r#"sum by (job, code) (rate(a_total{job=~"x", code!="y"}[5m])) > 0.2 unless b"#,
            true,
        ),
        ("time() - b", true),
        ("sum(rate(a_totl[5m]))", false),
        ("b / c", false),
        ("sum by (job, code) (b)", false),
        (r#"a_total{kind="retry"}"#, false),
    ] {
        assert_eq!(can_answer(&served, query).is_ok(), expected, "{query}");
    }
}
