//! The test cases of the policy library, of OPA and of CEL.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use testbed::{Launch, Process, Scratch, workspace_root};
use walkdir::WalkDir;

use crate::audit::library;

pub async fn verify(program: &Path, library: &Path) -> Result<String> {
    let cases: usize = library::tests(library)?.iter().map(|test| test.cases).sum();
    let (passed, _) = count_passed(Process::command(program).arg("verify").arg(library)).await?;
    ensure!(
        passed == cases,
        "{passed} cases passed, but the suites hold {cases}"
    );
    Ok(format!("{passed} cases"))
}

/// CEL wins where a template has both engines, so only this runs every Rego source.
pub async fn verify_without_cel(program: &Path, library: &Path) -> Result<String> {
    let copy = Scratch::new()?;
    for entry in WalkDir::new(library) {
        let entry = entry?;
        if entry.path().is_file() {
            copy.write(entry.path().strip_prefix(library)?, fs::read(entry.path())?)?;
        }
    }
    let templates: BTreeSet<_> = library::tests(library)?
        .into_iter()
        .map(|test| test.template)
        .collect();
    let mut changed = 0;
    for path in templates {
        if let Some(template) = library::without_cel(&library::document(&path)?) {
            copy.write(path.strip_prefix(library)?, format!("{template:#}"))?;
            changed += 1;
        }
    }
    ensure!(changed > 0, "no template has both CEL and Rego");
    Ok(format!(
        "{}, {changed} templates changed",
        verify(program, copy.path()).await?
    ))
}

pub async fn differential(library: &Path) -> Result<String> {
    let program = testbed::example("opa_differential")?;
    let (passed, _) = count_passed(Process::command(program).arg(library)).await?;
    Ok(format!("{passed} comparisons"))
}

/// Runs an example on a language's own `cases`. It may refuse only what the page `manual` lists.
pub async fn language(example: &str, cases: &Path, manual: &str) -> Result<String> {
    let program = Process::command(testbed::example(example)?)
        .arg(cases)
        .arg(workspace_root().join(manual));
    let (_, counts) = count_passed(program).await?;
    Ok(counts)
}

/// Runs a program whose last line is `N passed, M failed`. Returns N and the line before.
async fn count_passed(program: Launch) -> Result<(usize, String)> {
    let process = program
        .patience(Duration::from_secs(1200))
        .quiet()
        .spawn()?;
    let status = process.wait().await?;
    let stdout = process.stdout();
    let mut lines = stdout.lines();
    let passed = lines
        .next_back()
        .and_then(|line| line.strip_suffix(" passed, 0 failed"));
    match passed.map(str::parse) {
        Some(Ok(passed @ 1..)) if status.success() => {
            Ok((passed, lines.next_back().unwrap_or_default().to_owned()))
        }
        _ => bail!("not every case passed ({status})\n{}", process.tail()),
    }
}
