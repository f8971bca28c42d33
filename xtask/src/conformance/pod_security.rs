//! The fixtures of Kubernetes' own Pod Security admission.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::Process;

/// A Pod, and the standards that it passes and fails, such as `baseline:v1.25`.
#[derive(Deserialize)]
struct Fixture {
    pod: Value,
    pass: Vec<String>,
    fail: Vec<String>,
}

/// One Pod under one standard. Each has a namespace of its own, whose labels enforce the standard.
struct Case<'a> {
    pod: &'a Value,
    standard: &'a str,
    fails: bool,
}

pub async fn fixtures(program: &Path, corpus: &Path) -> Result<String> {
    let file = corpus.join("pod-security/pods.jsonl");
    let lines = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
    let fixtures = lines.lines().map(serde_json::from_str);
    let fixtures: Vec<Fixture> = fixtures.collect::<Result<_, _>>()?;
    let mut cases = Vec::new();
    for Fixture { pod, pass, fail } in &fixtures {
        for (standards, fails) in [(pass, false), (fail, true)] {
            cases.extend(standards.iter().map(|standard| Case {
                pod,
                standard,
                fails,
            }));
        }
    }
    let report = check(program, &cases).await?;
    let mut controls = vec![BTreeSet::new(); cases.len()];
    for violation in report["violations"].as_array().into_iter().flatten() {
        let namespace = violation["object"]["namespace"].as_str();
        let case = namespace.and_then(|it| controls.get_mut(it.parse::<usize>().ok()?));
        let control = violation["details"]["control"].as_str();
        let (case, control) = case.zip(control).with_context(|| violation.to_string())?;
        case.insert(control);
    }
    let wrong = cases
        .iter()
        .zip(&controls)
        .filter(|(case, found)| !case.agrees_with(found));
    let wrong = Vec::from_iter(wrong.map(|(case, found)| {
        let expected = if case.fails { "fail" } else { "pass" };
        let (name, standard) = (case.name(), case.standard);
        format!("{name} must {expected} {standard}, and fails {found:?}")
    }));
    ensure!(
        wrong.is_empty(),
        "{} of {} verdicts are wrong:\n{}",
        wrong.len(),
        cases.len(),
        wrong[..wrong.len().min(20)].join("\n")
    );
    Ok(format!(
        "{} verdicts on {} Pods",
        cases.len(),
        fixtures.len()
    ))
}

impl Case<'_> {
    fn name(&self) -> &str {
        self.pod["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// A fixture is named after its control, and must fail that one or the one that replaces it.
    fn agrees_with(&self, controls: &BTreeSet<&str>) -> bool {
        let family = |name: &str| {
            let name = name.trim_end_matches(|it: char| it.is_ascii_digit());
            let name = name.split('_').next().unwrap_or_default().to_lowercase();
            name.replace("restrictedvolumes", "hostpathvolumes")
        };
        match self.fails {
            true => controls.iter().any(|it| family(it) == family(self.name())),
            false => controls.is_empty(),
        }
    }
}

/// The report of one audit of all cases. A case's namespace is named by its number.
async fn check(program: &Path, cases: &[Case<'_>]) -> Result<Value> {
    let mut input = String::new();
    for (number, case) in cases.iter().enumerate() {
        let (level, version) = case.standard.split_once(':').context("no version")?;
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": number.to_string(),
            "labels": {
                "pod-security.kubernetes.io/enforce": level,
                "pod-security.kubernetes.io/enforce-version": version,
            },
        }});
        let mut pod = case.pod.clone();
        pod["metadata"]["namespace"] = number.to_string().into();
        input += &format!("{namespace}\n{pod}\n");
    }
    let launch = Process::command(program).args(["check", "-o", "json", "-f", "-"]);
    let output = launch.stdin(input).quiet().output().await?;
    let report: Value = serde_json::from_str(&output.stdout).context(output.stderr.clone())?;
    ensure!(report["complete"] == true, "{}", output.stderr);
    let policies = report["coverage"]["constraints"].as_array().into_iter();
    let evaluated = policies.flatten().filter_map(|it| it["evaluated"].as_u64());
    let evaluated: u64 = evaluated.sum();
    ensure!(
        evaluated > 0 && evaluated == cases.len() as u64,
        "{evaluated} of {} cases were evaluated",
        cases.len()
    );
    Ok(report)
}
