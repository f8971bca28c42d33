//! The test cases of Kubescape's library of ValidatingAdmissionPolicies.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::{Process, Scratch};

use crate::audit::library::document;
use crate::audit::{items, text};

#[derive(Deserialize)]
struct Case {
    name: String,
    template: String,
    /// `pass`, `fail` or `warn`.
    expected: String,
    #[serde(default)]
    field_change_list: Vec<String>,
    param_template: Option<String>,
    binding_template: Option<String>,
}

pub async fn cases(program: &Path, corpus: &Path) -> Result<String> {
    let (library, mut wrong) = (corpus.join("vap"), Vec::new());
    let (mut policies, mut total) = (0, 0);
    for folder in fs::read_dir(library.join("controls")).context("vap/controls")? {
        let folder = folder?.path();
        let cases: Vec<Case> = serde_json::from_slice(&fs::read(folder.join("tests.json"))?)?;
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for case in &cases {
            let param = case.param_template.as_deref();
            let binding = case.binding_template.as_deref();
            let key = (
                param.unwrap_or("default-control-configuration.yaml"),
                binding.unwrap_or("policy-binding.yaml"),
            );
            runs.entry(key).or_default().push(case);
        }
        for ((param, binding), cases) in runs {
            let policy = document(&folder.join("policy.yaml"))?;
            let mut binding = document(&library.join("test-resources").join(binding))?;
            binding["spec"]["policyName"] = policy["metadata"]["name"].clone();
            let param = document(&library.join("test-resources").join(param))?;
            let crd =
                document(&library.join("configuration/policy-configuration-definition.yaml"))?;
            let results = check(program, &library, &[policy, binding, param, crd], &cases).await;
            let results = results.with_context(|| folder.display().to_string())?;
            for (case, result) in cases.iter().zip(results) {
                if result != case.expected {
                    wrong.push(format!("{}: {}: {result}", folder.display(), case.name));
                }
            }
        }
        (policies, total) = (policies + 1, total + cases.len());
    }
    ensure!(total > 0, "there is no case");
    ensure!(
        wrong.is_empty(),
        "{} of {total} cases are wrong:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
    Ok(format!("{total} cases of {policies} policies"))
}

/// The result of each case. A policy error is a result of its own, which no case expects.
async fn check(
    program: &Path,
    library: &Path,
    policies: &[Value],
    cases: &[&Case],
) -> Result<Vec<String>> {
    let mut objects = Vec::new();
    for case in cases {
        let mut object = document(&library.join("test-resources").join(&case.template))?;
        for change in &case.field_change_list {
            apply(&mut object, change).with_context(|| change.clone())?;
        }
        // The cases expect kubectl's default namespace.
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = "default".into();
        }
        // The audit takes documents that would be stored alike for one, but each case needs a result.
        object["metadata"]["uid"] = format!("case-{}", objects.len()).into();
        objects.push(object);
    }
    let json_lines = |all: &[Value]| String::from_iter(all.iter().map(|it| format!("{it}\n")));
    let scratch = Scratch::new()?;
    let output = Process::command(program)
        .args(["check", "-o", "json", "--pod-templates=false", "--policies"])
        .arg(scratch.write("policies.json", json_lines(policies))?)
        .arg("-f")
        .arg(scratch.write("objects.json", json_lines(&objects))?)
        .quiet()
        .output()
        .await?;
    let report: Value = serde_json::from_str(&output.stdout).context(output.stderr)?;
    ensure!(report["complete"] == true, "{}", report["coverage"]["gaps"]);
    let result = |line: usize| {
        let own = items(&report["violations"])
            .iter()
            .filter(|it| it["line"] == line);
        let own = Vec::from_iter(own);
        match (own.iter().find(|it| it["policyError"] == true), own.first()) {
            (Some(error), _) => format!("error: {}", text(&error["message"])),
            (_, Some(first)) => text(&first["enforcementAction"]).replace("deny", "fail"),
            _ => "pass".to_owned(),
        }
    };
    Ok((1..=objects.len()).map(result).collect())
}

/// Applies a change such as `spec.containers.[0].image=nginx`. A value that is no JSON is a string.
fn apply(object: &mut Value, change: &str) -> Result<()> {
    let (path, value) = change.split_once('=').context("it has no =")?;
    let mut place = object;
    for key in path.split('.') {
        place = match key.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(index) => {
                if place.is_null() {
                    *place = json!([]);
                }
                let (index, list) = (
                    index.parse::<usize>()?,
                    place.as_array_mut().context("no list")?,
                );
                list.resize(list.len().max(index + 1), Value::Null);
                &mut list[index]
            }
            None => &mut place[key],
        };
    }
    *place = serde_json::from_str(value).unwrap_or_else(|_| json!(value));
    Ok(())
}
