//! Compares this crate with `opa` on a checkout of the Gatekeeper policy library: the Rego of every
//! template, on every case of its suite, and on copies of each case with one field deleted.
//!
//! Usage: `cargo run -p policy-rego --example opa_differential -- LIBRARY_DIR`

#[path = "../tests/rego/opa.rs"]
mod opa;

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, Result, ensure};
use opa::{Case, Policy};
use policy_rego::Syntax;
use serde_json::{Value, json};

const DELETIONS_PER_CASE: usize = 10;

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    violations: usize,
}

fn main() -> Result<ExitCode> {
    let library = std::env::args_os()
        .nth(1)
        .context("usage: opa_differential LIBRARY_DIR")?;
    let mut tally = Tally::default();
    for entry in walkdir::WalkDir::new(&library).sort_by_file_name() {
        let entry = entry?;
        if entry.file_name() == "suite.yaml"
            && let Err(error) = run_suite(entry.path(), &mut tally)
        {
            println!("FAIL {}: {error:#}", entry.path().display());
            tally.failed += 1;
        }
    }
    ensure!(
        tally.passed + tally.failed > 0,
        "no Rego cases in {}",
        library.display()
    );
    println!("compared {} violations with OPA's", tally.violations);
    println!("{} passed, {} failed", tally.passed, tally.failed);
    Ok(if tally.failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn run_suite(path: &Path, tally: &mut Tally) -> Result<()> {
    let directory = path.parent().context("the suite has no folder")?;
    let all =
        |name: &Value| documents(&directory.join(name.as_str().context("a file name is missing")?));
    let first = |name: &Value| {
        all(name)?
            .into_iter()
            .next()
            .with_context(|| format!("{name} is empty"))
    };
    let mut rng = fastrand::Rng::with_seed(1);
    for test in documents(path)?
        .iter()
        .flat_map(|suite| items(&suite["tests"]))
    {
        let Some(policy) = policy(&first(&test["template"])?) else {
            println!("{}: the template has no Rego", path.display());
            continue;
        };
        // Offline there is no provider, in OPA or here.
        if policy.module.contains("external_data(") {
            println!(
                "{}: not compared, as it needs external data",
                path.display()
            );
            continue;
        }
        let parameters = first(&test["constraint"])?["spec"]
            .get("parameters")
            .cloned();
        let mut cases = Vec::new();
        for case in items(&test["cases"]) {
            let case = Case {
                name: format!("{} {} {}", directory.display(), test["name"], case["name"]),
                review: review(first(&case["object"])?),
                parameters: parameters
                    .clone()
                    .filter(Value::is_object)
                    .unwrap_or_else(|| json!({})),
                inventory: items(&case["inventory"])
                    .map(all)
                    .collect::<Result<Vec<_>>>()?
                    .concat(),
            };
            cases.extend((0..DELETIONS_PER_CASE).map(|_| case.with_random_deletion(&mut rng)));
            cases.push(case);
        }
        for verdict in opa::compare(&policy, &cases)? {
            tally.violations += verdict.violations;
            match verdict.disagreement {
                None => tally.passed += 1,
                Some(disagreement) => {
                    println!("FAIL {disagreement}");
                    tally.failed += 1;
                }
            }
        }
    }
    Ok(())
}

fn documents(path: &Path) -> Result<Vec<Value>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("could not read {}", path.display()))?;
    serde_saphyr::from_multiple(&text)
        .with_context(|| format!("could not parse {}", path.display()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn policy(template: &Value) -> Option<Policy> {
    let target = &template["spec"]["targets"][0];
    let source = match target.get("rego") {
        Some(_) => target,
        None => &items(&target["code"]).find(|code| code["engine"] == "Rego")?["source"],
    };
    Some(Policy {
        module: source["rego"].as_str()?.into(),
        libs: items(&source["libs"])
            .filter_map(Value::as_str)
            .map(String::from)
            .collect(),
        syntax: if source["version"] == "v1" {
            Syntax::V1
        } else {
            Syntax::V0
        },
    })
}

fn review(mut object: Value) -> Value {
    if object["kind"] == "AdmissionReview" {
        return object["request"].take();
    }
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let mut review = json!({
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "operation": "",
        "userInfo": {},
        "oldObject": null,
    });
    for key in ["name", "namespace"] {
        if let Some(value) = object["metadata"].get(key) {
            review[key] = value.clone();
        }
    }
    review["object"] = object;
    review
}
