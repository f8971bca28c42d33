//! The workflow in the guide.

use serde_json::Value;
use testbed::Process;

use super::*;

#[tokio::test]
async fn the_guides_workflow_fails_a_pull_request_on_the_line_that_it_edits() -> Result<()> {
    let guide = fs::read_to_string(testbed::workspace_root().join("docs/guides/audit-ci.md"))?;
    let mut blocks = guide
        .split("```")
        .filter_map(|it| it.strip_prefix("yaml\n"));
    let workflow = blocks
        .find(|it| it.contains("pull_request"))
        .context("no workflow")?;
    assert!(workflow.lines().count() < 20);

    let repository = Repository::new(&[("apps/pod.yaml", &pod("web", "web:1"))])?;
    fs::rename(
        repository.folder.path().join("policies"),
        repository.root().join("policies"),
    )?;
    repository.git("add --all")?;
    repository.git("commit --quiet --message=main")?;
    // The pull request also tries to excuse itself.
    repository.write(&[
        ("apps/pod.yaml", &pod("web", "web:latest")),
        ("policies/constraints.yaml", ""),
        ("policies/.audit-manager.yaml", "exclude: [apps]"),
        (".gitignore", "apps"),
    ])?;
    repository.git("add --all")?;
    repository.git("commit --quiet --message=change")?;

    let program = testbed::binary("audit-manager")?;
    // A stand-in for `gh` serves an archive that is laid out as a release's.
    let name = format!("flotilla-{}-linux-amd64", env!("CARGO_PKG_VERSION"));
    let (scratch, packed) = (
        repository.folder.path().display(),
        format!("{name}/audit-manager"),
    );
    repository.install(&packed, &format!("exec '{}' \"$@\"", program.display()))?;
    repository.install("gh", &format!("tar -czC '{scratch}/bin' {packed}"))?;
    let runs = workflow
        .lines()
        .filter_map(|it| it.trim().strip_prefix("- run: "));
    let script = Vec::from_iter(runs).join("\n");
    let shell = Process::command("sh")
        .args(["-ec", &script])
        .current_dir(repository.root());
    let output = shell.env("PATH", &repository.path).output().await?;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let sarif: Value =
        serde_json::from_slice(&fs::read(repository.root().join("../audit.sarif"))?)?;
    let results = list(&sarif["runs"][0]["results"]);
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (
            results.len(),
            text(&place["artifactLocation"]["uri"]),
            &place["region"]["startLine"]
        ),
        (1, "apps/pod.yaml", &7.into())
    );
    Ok(())
}
