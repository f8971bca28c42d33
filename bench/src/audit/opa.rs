//! The same Rego on the same objects, in one `opa eval`.
//!
//! OPA knows nothing of constraints, so matching is done here beforehand, at no cost to it.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use testbed::{Process, Scratch, programs};
use xtask::audit::{items, text};
use xtask::cost::Cost;

use super::{Measured, model};

/// Each policy is a template's Rego source and a constraint.
pub async fn measure(policies: &[(&Value, Value)], objects: &[Value]) -> Result<Measured> {
    let folder = Scratch::new()?;
    let mut driver = "package bench\n".to_owned();
    let mut plan = Vec::new();
    for (number, (source, constraint)) in policies.iter().enumerate() {
        write_modules(&folder, number, source)?;
        driver += &format!(
            r#"
found[[{number}, index, violation.msg, object.get(violation, "details", {{}})]] {{
    index := data.plan[{number}].objects[_]
    request := {{"review": data.reviews[index], "parameters": data.plan[{number}].parameters}}
    violations := data.t{number}.main.violation with input as request
    violation := violations[_]
}}
"#
        );
        let spec = &constraint["spec"];
        let matched =
            matching(&spec["match"], objects).with_context(|| constraint["kind"].to_string())?;
        plan.push(
            json!({"objects": matched, "parameters": spec.get("parameters").unwrap_or(&json!({}))}),
        );
    }
    folder.write("bench.rego", driver)?;
    let reviews: Vec<_> = objects.iter().map(review).collect();
    let data = json!({"plan": plan, "reviews": reviews, "inventory": inventory(objects)});
    folder.write("data.json", data.to_string())?;

    let opa = Process::command(programs::find(programs::OPA)?)
        .args([
            "eval",
            "--v0-compatible",
            "--optimize-store-for-read-speed",
            "--format=raw",
        ])
        .flag("--data", folder.path())
        .arg("data.bench.found");
    let (cost, output) = Cost::of_command(opa, &[0]).await?;
    let found: Vec<(usize, usize, String, Value)> = serde_json::from_str(&output)?;
    let findings = found.iter().map(|(policy, object, message, _)| {
        let (kind, metadata) = (&objects[*object]["kind"], &objects[*object]["metadata"]);
        let constraint = text(&policies[*policy].1["kind"]);
        [
            constraint,
            text(kind),
            text(&metadata["namespace"]),
            text(&metadata["name"]),
            message,
        ]
        .map(str::to_owned)
    });
    Ok(Measured {
        cost,
        findings: findings.collect(),
    })
}

/// Writes a template's Rego and its libraries, with the rules in `data.t<number>.main`.
pub fn write_modules(folder: &Scratch, number: usize, source: &Value) -> Result<()> {
    let modules = std::iter::once(&source["rego"]).chain(items(&source["libs"]));
    for (index, module) in modules.enumerate() {
        let module = relocate(text(module), number, index == 0, source["version"] == "v1");
        folder.write(format!("t{number}-{index}.rego"), module)?;
    }
    Ok(())
}

/// Moves a module below `data.t<number>`, since templates reuse each other's package names.
fn relocate(module: &str, number: usize, is_main: bool, is_v1: bool) -> String {
    let dialect = if is_v1 { "import rego.v1\n" } else { "" };
    let relocate_line = |line: &str| match line.trim().strip_prefix("package ") {
        Some(_) if is_main => format!("package t{number}.main\n{dialect}"),
        Some(name) => format!("package t{number}.{}\n{dialect}", name.trim()),
        None => line.replace("data.lib.", &format!("data.t{number}.lib.")) + "\n",
    };
    module.lines().map(relocate_line).collect()
}

fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = text(&object["apiVersion"]);
    api_version.split_once('/').unwrap_or(("", api_version))
}

fn review(object: &Value) -> Value {
    let (group, version) = group_and_version(object);
    let mut review = json!({
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "name": object["metadata"]["name"],
        "object": object,
        "uid": "", "operation": "", "userInfo": {}, "oldObject": null, "options": null,
        "resource": {"group": "", "version": "", "resource": ""},
    });
    if let Some(namespace) = object["metadata"].get("namespace") {
        review["namespace"] = namespace.clone();
    }
    review
}

fn inventory(objects: &[Value]) -> Value {
    let mut inventory = json!({});
    for object in objects {
        let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
        if model::SYNCED.contains(&(group_and_version(object).0, kind)) {
            let scope = match metadata["namespace"].as_str() {
                Some(namespace) => &mut inventory["namespace"][namespace],
                None => &mut inventory["cluster"],
            };
            scope[text(&object["apiVersion"])][kind][text(&metadata["name"])] = object.clone();
        }
    }
    inventory
}

/// The indices of the objects that fit `spec.match`.
fn matching(criteria: &Value, objects: &[Value]) -> Result<Vec<usize>> {
    let mut fields = criteria
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    if let Some(field) =
        fields.find(|field| !matches!(field.as_str(), "kinds" | "excludedNamespaces"))
    {
        bail!("the benchmark cannot apply spec.match.{field} for OPA");
    }
    let allows = |list: &Value, name: &str| {
        items(list).is_empty()
            || items(list)
                .iter()
                .any(|entry| entry == name || entry == "*")
    };
    let fits = |object: &Value| {
        let (group, kind) = (group_and_version(object).0, text(&object["kind"]));
        let kinds = items(&criteria["kinds"]);
        let field = if kind == "Namespace" {
            "name"
        } else {
            "namespace"
        };
        let excluded = object["metadata"][field].as_str().is_some_and(|namespace| {
            items(&criteria["excludedNamespaces"])
                .iter()
                .any(|glob| fits_glob(text(glob), namespace))
        });
        let listed =
            |entry: &Value| allows(&entry["apiGroups"], group) && allows(&entry["kinds"], kind);
        !excluded && (kinds.is_empty() || kinds.iter().any(listed))
    };
    Ok((0..objects.len())
        .filter(|index| fits(&objects[*index]))
        .collect())
}

fn fits_glob(glob: &str, name: &str) -> bool {
    let core = glob.trim_matches('*');
    match (glob.starts_with('*'), glob.ends_with('*')) {
        (true, true) => name.contains(core),
        (true, false) => name.ends_with(core),
        (false, true) => name.starts_with(core),
        (false, false) => name == core,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use xtask::audit::library;

    #[tokio::test]
    async fn opa_runs_both_dialects_with_libs_and_inventory() -> Result<()> {
        let examples = testbed::workspace_root().join("examples/audit");
        let (templates, constraints) = library::policies(&examples)?;
        let policies: Vec<_> = std::iter::zip(&templates, constraints)
            .filter_map(|(template, constraint)| {
                Some((library::rego_source(template)?, constraint))
            })
            .collect();
        let objects = testbed::read_manifests(examples.join("workloads"))?;

        let measured = measure(&policies, &objects).await?;
        let found: Vec<_> = measured
            .findings
            .iter()
            .map(|finding| finding.join("|"))
            .collect();
        assert_eq!(
            found,
            [
                "PinnedImages|Deployment|shop|search|image search:latest is not pinned to a version",
                "PinnedImages|Pod|lab|debug|image busybox is not pinned to a version",
                "RequiredLabels|Namespace||lab|label \"owner\" is missing",
                "IngressBackends|Ingress|shop|pay|Service checkout does not exist",
            ]
        );
        Ok(())
    }
}
