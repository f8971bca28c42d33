//! The reference of metrics, from their declarations.
//!
//! A running controller shows a labelled metric only once it has a series, so this reads the source.
//! A declaration is a name and a help text, as two literals after the word counter, gauge or
//! histogram, and then its labels. A test compares the page with what running controllers serve.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{files_below, read};

const SECTIONS: [(&str, &[&str]); 5] = [
    ("Every controller", &["ctrl-common"]),
    ("audit-manager", &["audit-manager"]),
    ("token-requestor", &["token-requestor"]),
    (
        "cosi-controller and cosi-sidecar",
        &["cosi-api", "cosi-controller", "cosi-sidecar"],
    ),
    ("scan-operator", &["scan-operator"]),
];

const INTRODUCTION: &str = "# Metrics

A metric with labels appears with its first series. Every controller also serves `process_*`: its CPU time,
memory, threads and open files. [Monitoring](../operating/monitoring.md) has the alerts and the dashboard.
";

pub fn page() -> Result<String> {
    let mut page = INTRODUCTION.to_owned();
    for (title, crates) in SECTIONS {
        let mut rows = BTreeSet::new();
        for name in crates {
            for path in files_below(&format!("crates/{name}/src"))? {
                let source = read(&path)?;
                let shipped = source
                    .split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap_or_default();
                if shipped.contains("prometheus") && !path.ends_with("tests.rs") {
                    rows.extend(declared(shipped));
                }
            }
        }
        ensure!(!rows.is_empty(), "found no metric of {title}");
        page += &format!("\n## {title}\n\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n");
        page.extend(rows);
    }
    Ok(page)
}

/// A table row for each declaration.
fn declared(source: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for (start, _) in source.match_indices('"') {
        let row = || {
            let (name, rest) = literal(&source[start..])?;
            let (help, rest) = literal(rest.strip_prefix(',')?.trim_start())?;
            let is_name = name.contains('_') && name.chars().all(is_in_identifier);
            (is_name && help.contains(' ')).then_some(())?;
            let kind = kind_before(&source[..start])?;
            let labels = labels_after(rest, source).map(|label| format!("`{label}`"));
            let labels = Vec::from_iter(labels).join(", ");
            let help = help.trim_end_matches('.').replace('|', "\\|");
            Some(format!("| `{name}` | {kind} | {labels} | {help} |\n"))
        };
        rows.extend(row());
    }
    rows
}

fn is_in_identifier(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The string literal that `text` starts with, and what follows it.
fn literal(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('"')?.split_once('"')
}

/// The last kind that the code names since the literal before.
fn kind_before(text: &str) -> Option<&'static str> {
    let code = text.rsplit('"').next()?.to_lowercase();
    let kinds = ["counter", "gauge", "histogram"].into_iter();
    let named = kinds.filter_map(|kind| Some((code.rfind(kind)?, kind)));
    named.max().map(|(_, kind)| kind)
}

/// The next argument, if it is a list of literals or a variable that holds one.
fn labels_after<'a>(rest: &'a str, source: &'a str) -> impl Iterator<Item = &'a str> {
    let next = rest.trim_start_matches([',', ')', ' ', '\n']);
    let list = next.strip_prefix("&[").or_else(|| {
        let variable = next.split(|letter| !is_in_identifier(letter)).next()?;
        Some(source.split_once(&format!("let {variable} = &["))?.1)
    });
    let list = list.and_then(|list| list.split(']').next());
    list.unwrap_or_default().split('"').skip(1).step_by(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_found_and_other_literals_are_not() {
        let source = r#"
            let pair = &["kind", "name"];
            let a = IntCounterVec::new(Opts::new("a_total", "Counts a."), &["cause"])?;
            let b = gauge_set(
                "b_now",
                "How many b",
                pair,
            )?;
            let c = histogram!("c_seconds", "Time of c", BOUNDS.to_vec(), registry)?;
            log("not_one", "as no kind is named");
        "#;
        assert_eq!(
            declared(source),
            [
                "| `a_total` | counter | `cause` | Counts a |\n",
                "| `b_now` | gauge | `kind`, `name` | How many b |\n",
                "| `c_seconds` | histogram |  | Time of c |\n",
            ]
        );
    }
}
