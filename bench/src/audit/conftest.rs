//! The same Rego on the same files, in one `conftest test`.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Launch, Scratch};
use xtask::audit::{items, library, text};
use xtask::cost::Cost;

use super::{Measured, opa};

/// Each policy is a template and its constraint, which Conftest gets as one rule that matches kinds.
pub async fn measure(
    conftest: Launch,
    policies: &[(Value, Value)],
    files: &Path,
) -> Result<Measured> {
    let folder = Scratch::new()?;
    let mut rules = "package main\n".to_owned();
    for (number, (template, constraint)) in policies.iter().enumerate() {
        let source = library::rego_source(template).context("a template has no Rego")?;
        opa::write_modules(&folder, number, source)?;
        let entries = items(&constraint["spec"]["match"]["kinds"]).iter();
        let kinds = Vec::from_iter(entries.flat_map(|it| items(&it["kinds"])));
        let is_matched = match kinds.is_empty() || kinds.iter().any(|it| *it == "*") {
            true => "true".to_owned(),
            false => format!("input.kind == {}[_]", json!(kinds)),
        };
        let parameters = constraint["spec"]
            .get("parameters")
            .cloned()
            .unwrap_or(json!({}));
        let name = &constraint["kind"];
        rules += &format!(
            r#"
violation[{{"msg": found.msg, "details": object.get(found, "details", {{}}), "finding": finding}}] {{
    {is_matched}
    namespace := object.get(input.metadata, "namespace", "")
    review := {{"object": input, "kind": {{"kind": input.kind}}, "name": input.metadata.name, "namespace": namespace, "operation": ""}}
    all_found := data.t{number}.main.violation with input as {{"review": review, "parameters": {parameters}}}
    found := all_found[_]
    finding := [{name}, input.kind, namespace, input.metadata.name, found.msg]
}}
"#
        );
    }
    folder.write("main.rego", rules)?;
    let conftest = conftest.args(["test", "--output=json", "--rego-version=v0"]);
    let conftest = conftest.flag("--policy", folder.path()).arg(files);
    let (cost, output) = Cost::of_command(conftest, &[0, 1]).await?;
    let output: Value = serde_json::from_str(&output)?;
    let failures = items(&output)
        .iter()
        .flat_map(|file| items(&file["failures"]));
    let finding =
        |it: &Value| [0, 1, 2, 3, 4].map(|part| text(&it["metadata"]["finding"][part]).to_owned());
    Ok(Measured {
        cost,
        findings: failures.map(finding).collect(),
    })
}
