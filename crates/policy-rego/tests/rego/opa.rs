//! Runs a policy here and in the real `opa`, and reports where they disagree.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail};
use policy_reads::{Projection, Selection};
use policy_rego::{Document, ErrorKind, Inventory, Options, Program, Source, Syntax};
use serde_json::{Value, json};

pub struct Policy {
    pub module: String,
    pub libs: Vec<String>,
    pub syntax: Syntax,
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub review: Value,
    pub parameters: Value,
    pub inventory: Vec<Value>,
}

/// Each violation as text, or [`CONFLICT`] alone.
pub type Findings = BTreeSet<String>;

pub const CONFLICT: &str = "conflict";

/// The result of one case.
pub struct Verdict {
    /// How many violations OPA found.
    pub violations: usize,
    pub disagreement: Option<String>,
}

impl Case {
    /// A copy without one field or element of the object or the parameters.
    pub fn with_random_deletion(&self, rng: &mut fastrand::Rng) -> Self {
        let mut both = json!({"review": self.review, "parameters": self.parameters});
        let mut candidates = Vec::new();
        for root in ["/review/object", "/parameters"] {
            pointers(
                both.pointer(root).unwrap_or(&Value::Null),
                root,
                &mut candidates,
            );
        }
        let Some((parent, key)) = rng.choice(candidates) else {
            return self.clone();
        };
        match both.pointer_mut(&parent) {
            Some(Value::Object(fields)) => fields.remove(&key),
            Some(Value::Array(items)) => key.parse().ok().map(|index| items.remove(index)),
            _ => None,
        };
        Self {
            name: format!("{} without {parent}/{key}", self.name),
            review: both["review"].take(),
            parameters: both["parameters"].take(),
            inventory: self.inventory.clone(),
        }
    }

    /// The inventory in our form and in OPA's.
    fn inventories(&self) -> (Inventory, Value) {
        let (mut ours, mut theirs) = (Inventory::default(), json!({}));
        for object in &self.inventory {
            let field = |pointer| object.pointer(pointer).and_then(Value::as_str);
            let [version, kind, name] =
                ["/apiVersion", "/kind", "/metadata/name"].map(|p| field(p).unwrap_or(""));
            let namespace = field("/metadata/namespace");
            let projection = Projection::of(object, &Selection::whole());
            ours.put(version, kind, namespace, name, Some(projection));
            let scope = match namespace {
                Some(namespace) => &mut theirs["namespace"][namespace],
                None => &mut theirs["cluster"],
            };
            scope[version][kind][name] = object.clone();
        }
        (ours, theirs)
    }
}

/// The parent pointer and key of everything inside `value`.
fn pointers(value: &Value, parent: &str, found: &mut Vec<(String, String)>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, child)| (key.clone(), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(i, child)| (i.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    for (key, child) in children {
        pointers(
            child,
            &format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1")),
            found,
        );
        found.push((parent.into(), key));
    }
}

impl Policy {
    pub fn compile(&self, options: &Options) -> Result<Program, policy_rego::Error> {
        let source = Source {
            module: &self.module,
            libs: &self.libs,
            syntax: self.syntax,
        };
        Program::compile(&source, options, None)
    }

    /// What `opa` finds in each case.
    pub fn findings_of_opa(&self, cases: &[Case]) -> Result<Vec<Findings>> {
        Opa::new(self)?.findings(cases)
    }
}

/// One verdict for each case. It is an error if either side refuses the policy.
pub fn compare(policy: &Policy, cases: &[Case]) -> Result<Vec<Verdict>> {
    let expected = policy.findings_of_opa(cases)?;
    let program = policy.compile(&Options::default())?;
    let verdict = |(case, expected): (&Case, Findings)| Verdict {
        violations: expected.len(),
        disagreement: disagreement(&program, case, &expected, |details| details),
    };
    Ok(cases.iter().zip(expected).map(verdict).collect())
}

/// Runs a case on both evaluators, and once more on only what the policy is said to read.
/// `arrange` can put a violation's details into the order that is expected.
pub fn disagreement(
    program: &Program,
    case: &Case,
    expected: &Findings,
    arrange: impl Fn(Value) -> Value,
) -> Option<String> {
    let (reads, specialised) = program.specialise(&case.parameters);
    let projected = Projection::of(&case.review, &reads.review).to_json();
    let (parameters, inventory) = (Document::from_json(&case.parameters), case.inventories().0);
    let runs = [
        ("ours", program, &case.review),
        ("regorus", &program.plain(), &case.review),
        ("ours, on its read-set", &specialised, &projected),
    ];
    runs.into_iter().find_map(|(side, program, review)| {
        let mut evaluator = program.evaluator();
        let outcome = evaluator
            .evaluate(&inventory, &Document::from_json(review), &parameters)
            .outcome;
        let mut ours: Findings = (outcome.violations.into_iter())
            .map(|violation| finding(&violation.message, &arrange(violation.details)))
            .collect();
        ours.extend(outcome.error.map(|error| match error.kind {
            ErrorKind::Conflict => CONFLICT.into(),
            _ => error.to_string(),
        }));
        let only_opa = (expected.difference(&ours)).map(|one| format!("\n  only OPA: {one}"));
        let only_ours = (ours.difference(expected)).map(|one| format!("\n  only {side}: {one}"));
        let differences: String = only_opa.chain(only_ours).collect();
        (ours != *expected).then(|| format!("{}:{differences}", case.name))
    })
}

pub fn finding(message: &str, details: &Value) -> String {
    /// `2.0` and `2` are one number.
    fn normal(value: &Value) -> Value {
        match value {
            Value::Number(number) if number.is_f64() => number
                .as_f64()
                .and_then(|float| float.to_string().parse().ok())
                .unwrap_or_default(),
            Value::Array(items) => items.iter().map(normal).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| (key.clone(), normal(value)))
                .collect(),
            other => other.clone(),
        }
    }
    format!("{message} => {}", normal(details))
}

struct Opa {
    program: PathBuf,
    directory: tempfile::TempDir,
    query: String,
    syntax: Syntax,
}

impl Opa {
    fn new(policy: &Policy) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        fs::create_dir(directory.path().join("policy"))?;
        for (index, module) in policy.libs.iter().chain([&policy.module]).enumerate() {
            fs::write(
                directory.path().join(format!("policy/{index}.rego")),
                module,
            )?;
        }
        let package = policy
            .module
            .lines()
            .find_map(|line| line.trim().strip_prefix("package "));
        let query = format!(
            "[found | case := input[_]; given := case.input; synced := case.inventory; \
             found := [v | data.{}.violation[v] with input as given with data.inventory as synced]]",
            package.context("the module has no package")?.trim(),
        );
        let program = testbed::programs::find(testbed::programs::OPA)?;
        Ok(Self {
            program,
            directory,
            query,
            syntax: policy.syntax,
        })
    }

    /// All cases in one run, unless a conflict spoils it.
    fn findings(&self, cases: &[Case]) -> Result<Vec<Findings>> {
        let input = |case: &Case| json!({"input": {"review": case.review, "parameters": case.parameters}, "inventory": case.inventories().1});
        fs::write(
            self.directory.path().join("input.json"),
            Value::from_iter(cases.iter().map(input)).to_string(),
        )?;
        let output = Command::new(&self.program)
            .current_dir(self.directory.path())
            .args(["eval", "--data=policy", "--input=input.json", &self.query])
            .args((self.syntax == Syntax::V0).then_some("--v0-compatible"))
            .output()
            .context("could not run opa")?;
        let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if reply["errors"][0]["code"] == "eval_conflict_error" {
            if cases.len() == 1 {
                return Ok(vec![Findings::from([CONFLICT.into()])]);
            }
            let (first, second) = cases.split_at(cases.len() / 2);
            return Ok([self.findings(first)?, self.findings(second)?].concat());
        }
        let Some(results) = reply["result"][0]["expressions"][0]["value"].as_array() else {
            bail!(
                "opa failed: {reply}{}",
                String::from_utf8_lossy(&output.stderr)
            );
        };
        anyhow::ensure!(
            results.len() == cases.len(),
            "opa answered {} of {} cases",
            results.len(),
            cases.len()
        );
        let one = |v: &Value| {
            Some(finding(
                v["msg"].as_str()?,
                v.get("details").unwrap_or(&json!({})),
            ))
        };
        Ok(results
            .iter()
            .map(|found| {
                found
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(one)
                    .collect()
            })
            .collect())
    }
}
