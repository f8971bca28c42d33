//! A folder of policies with gator Suites, such as Gatekeeper's library.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::read_manifests;
use walkdir::WalkDir;

use super::{items, text};

/// One entry of a Suite's `tests`.
pub struct Test {
    /// The template's file.
    pub template: PathBuf,
    /// The constraint's file.
    pub constraint: PathBuf,
    /// How many cases it has.
    pub cases: usize,
}

/// The tests of every `suite.yaml` below `library`.
pub fn tests(library: &Path) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    for entry in WalkDir::new(library).sort_by_file_name() {
        let entry = entry?;
        if entry.file_name() == "suite.yaml" {
            let suite = document(entry.path())?;
            tests.extend(items(&suite["tests"]).iter().map(|test| Test {
                template: entry.path().with_file_name(text(&test["template"])),
                constraint: entry.path().with_file_name(text(&test["constraint"])),
                cases: items(&test["cases"]).len(),
            }));
        }
    }
    ensure!(
        !tests.is_empty(),
        "there is no suite.yaml with tests below {}",
        library.display()
    );
    Ok(tests)
}

/// Every template, and the first constraint of each, widened to all namespaces.
pub fn policies(library: &Path) -> Result<(Vec<Value>, Vec<Value>)> {
    let mut seen = BTreeSet::new();
    let (mut templates, mut constraints) = (Vec::new(), Vec::new());
    for test in tests(library)? {
        if seen.insert(test.template.clone()) {
            let mut constraint = document(&test.constraint)?;
            if let Some(Value::Object(criteria)) = constraint.pointer_mut("/spec/match") {
                criteria.remove("namespaces");
            }
            templates.push(document(&test.template)?);
            constraints.push(constraint);
        }
    }
    Ok((templates, constraints))
}

/// The first document of a file.
pub fn document(path: &Path) -> Result<Value> {
    let first = read_manifests(path)?.into_iter().next();
    first.with_context(|| format!("{} is empty", path.display()))
}

/// The object with a template's `rego`, `libs` and `version`, if it has Rego.
pub fn rego_source(template: &Value) -> Option<&Value> {
    let target = &template["spec"]["targets"][0];
    if !text(&target["rego"]).is_empty() {
        return Some(target);
    }
    let code = items(&target["code"])
        .iter()
        .find(|code| code["engine"] == "Rego")?;
    Some(&code["source"])
}

/// The template without its other engines, if it has both them and Rego.
pub fn without_cel(template: &Value) -> Option<Value> {
    rego_source(template)?;
    let mut stripped = template.clone();
    let code = stripped
        .pointer_mut("/spec/targets/0/code")?
        .as_array_mut()?;
    code.retain(|code| code["engine"] == "Rego");
    (stripped != *template).then_some(stripped)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cel_is_removed_only_where_rego_remains() {
        let template = |target| json!({"spec": {"targets": [target]}});
        let (cel, rego) = (
            json!({"engine": "K8sNativeValidation"}),
            json!({"engine": "Rego"}),
        );
        let cases = [
            (json!({"code": [cel, rego]}), Some(json!({"code": [rego]}))),
            (
                json!({"code": [cel], "rego": "x"}),
                Some(json!({"code": [], "rego": "x"})),
            ),
            (json!({"code": [cel]}), None),
            (json!({"code": [rego]}), None),
            (json!({"rego": "x"}), None),
        ];
        for (before, after) in cases {
            assert_eq!(
                without_cel(&template(before.clone())),
                after.map(template),
                "{before}"
            );
        }
    }
}
