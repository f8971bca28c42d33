//! The Tests of Kyverno's library of ValidatingPolicies.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use testbed::Process;
use walkdir::WalkDir;

use crate::audit::library::document;
use crate::audit::{items, text};

/// The calls that leave the process. Only a policy that has one may be refused, and it must be.
const OUTSIDE: [&str; 4] = [
    "image.GetMetadata",
    "http.Get",
    "http.Post",
    "globalContext.Get",
];

pub async fn tests(program: &Path, corpus: &Path) -> Result<String> {
    let (mut tests, mut results, mut cases, mut refused) = (0, 0, 0, BTreeSet::new());
    for entry in WalkDir::new(corpus.join("kyverno")).sort_by_file_name() {
        let file = entry?.into_path();
        if !file.ends_with("kyverno-test.yaml") {
            continue;
        }
        let test = document(&file)?;
        let policy = fs::read_to_string(file.with_file_name(text(&test["policies"][0])))?;
        let expected = items(&test["results"]);
        let named: usize = expected
            .iter()
            .map(|it| items(&it["resources"]).len())
            .sum();
        let output = Process::command(program)
            .arg("verify")
            .arg(&file)
            .quiet()
            .output()
            .await?;
        let problem = || format!("{}:\n{}", file.display(), output.stdout);
        let last = output.stdout.lines().next_back();
        let counts = last.and_then(|line| line.strip_suffix(" failed")?.split_once(" passed, "));
        let (passed, failed) = counts.with_context(problem)?;
        let (passed, failed): (usize, usize) = (passed.parse()?, failed.parse()?);
        if let Some(call) = OUTSIDE
            .iter()
            .find(|call| policy.contains(&format!("{call}(")))
        {
            let refusals = output.stdout.matches(&format!("it calls {call},")).count();
            ensure!(passed == 0 && failed > 0 && refusals == failed, problem());
            refused.insert(format!("{} ({call})", text(&expected[0]["policy"])));
            continue;
        }
        // Resources of two kinds may share a name, so there can be more cases than names.
        ensure!(
            failed == 0 && passed >= named && !output.stdout.contains(" skipped\n"),
            problem()
        );
        (tests, results, cases) = (tests + 1, results + expected.len(), cases + passed);
    }
    ensure!(tests > 0, "there is no test");
    let refused = Vec::from_iter(refused).join(", ");
    Ok(format!(
        "{results} results of {tests} tests, on {cases} resources; refused: {refused}"
    ))
}
