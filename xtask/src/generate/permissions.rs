//! The tables of `docs/operating/permissions.md`, from the chart's rules and the comment above each.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::Role;
use testbed::parse_yaml;

use super::{Files, manifests::CONTROLLERS, read};

const PAGE: &str = "docs/operating/permissions.md";
const MARKER: &str = "<!-- `cargo xtask generate` writes the rest from the chart's roles. -->\n";

pub fn page(rendered: &Files) -> Result<(String, String)> {
    let page = read(PAGE)?;
    let (written, _) = page
        .split_once(MARKER)
        .with_context(|| format!("{PAGE} lacks the line {MARKER}"))?;
    let mut page = format!("{written}{MARKER}");
    for controller in CONTROLLERS {
        page += &format!("\n## {controller}\n");
        for (template, documents) in rendered {
            if template.starts_with(controller) {
                for role in documents
                    .split("---\n")
                    .filter(|it| it.contains("\nrules:\n"))
                {
                    page += &table(role).with_context(|| format!("in the template {template}"))?;
                }
            }
        }
    }
    Ok((PAGE.to_owned(), page))
}

fn table(document: &str) -> Result<String> {
    let mut object = parse_yaml(document)?.pop().context("no role")?;
    let scope = match object["kind"] == "Role" {
        true => "in its own namespace",
        false => "in the whole cluster",
    };
    object["kind"] = "Role".into();
    let role: Role = serde_json::from_value(object)?;
    let (name, rules) = (
        role.metadata.name.unwrap_or_default(),
        role.rules.unwrap_or_default(),
    );
    let reasons = Vec::from_iter(
        document
            .lines()
            .filter_map(|line| line.strip_prefix("  # ")),
    );
    ensure!(
        reasons.len() == rules.len(),
        "each rule of {name} needs a reason, in a comment of one line"
    );

    let code = |words: &[String]| {
        let words = words.iter().map(|word| match word.as_str() {
            "" => "core".to_owned(),
            word => format!("`{word}`"),
        });
        Vec::from_iter(words).join(", ")
    };
    let mut table =
        format!("\n`{name}`, {scope}:\n\n| Group | Resources | Verbs | Why |\n|---|---|---|---|\n");
    for (rule, reason) in rules.into_iter().zip(reasons) {
        let names = rule
            .resource_names
            .map(|names| format!(" named {}", code(&names)));
        table += &format!(
            "| {} | {}{} | {} | {reason} |\n",
            code(&rule.api_groups.unwrap_or_default()),
            code(&rule.resources.unwrap_or_default()),
            names.unwrap_or_default(),
            rule.verbs.join(", "),
        );
    }
    Ok(table)
}
