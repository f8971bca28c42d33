//! Runs the `console` blocks of README.md and docs/ on the demo's cluster.
//!
//! docs/contributing/documentation.md has the rules for such a block.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use testbed::{Process, SHIPPED, Scratch, Signal, programs, workspace_root};

use crate::page::{self, Page};
use crate::pattern::output_matches;

/// The shell prints this after each command, to tell their outputs apart.
const SEPARATOR: &str = "<end of the command>";

struct Example {
    line: usize,
    command: String,
    shown: String,
}

fn examples(page: &Page) -> Result<Vec<Example>> {
    let mut examples = Vec::new();
    for block in &page.console_blocks {
        let mut lines = block.text.lines().zip(block.line..).peekable();
        while let Some((text, line)) = lines.next() {
            let place = format!("{}:{line}", page.path.display());
            let mut command = text
                .strip_prefix("$ ")
                .with_context(|| format!("{place}: a console block starts with `$ `"))?
                .to_owned();
            while command.ends_with('\\')
                || command.contains("<<EOF") && !command.ends_with("\nEOF")
            {
                let (text, _) = lines
                    .next()
                    .with_context(|| format!("{place}: the command has no end"))?;
                command = format!("{command}\n{text}");
            }
            let mut shown = String::new();
            while let Some((text, _)) = lines.next_if(|(text, _)| !text.starts_with("$ ")) {
                shown = format!("{shown}{text}\n");
            }
            examples.push(Example {
                line,
                command,
                shown,
            });
        }
    }
    Ok(examples)
}

/// Runs `setup` and then a page's commands in one shell, and describes each that printed something else.
async fn mismatches(page: &Page, setup: &str) -> Result<Vec<String>> {
    let examples = examples(page)?;
    if examples.is_empty() {
        return Ok(Vec::new());
    }
    let mut script = format!("exec 2>&1\n{setup}\n");
    for Example { command, .. } in &examples {
        // The subshell restores `$?`, which the next command may print.
        script += &format!("{command}\n(status=$?; printf '{SEPARATOR}'; exit $status)\n");
    }
    let temporary = Scratch::new()?;
    let variable = |name: &str, value: &Path| format!("{name}={}", value.display());
    // The developer's own variables, such as a proxy or AWS keys, must not reach the commands.
    let shell = Process::command("env")
        .arg("-i")
        .arg(format!("PATH={}", env::var("PATH")?))
        .args(["HOME", "TMPDIR"].map(|name| variable(name, temporary.path())))
        .args(["bash", "-c", &script])
        .current_dir(workspace_root());
    let output = shell.quiet().output().await;
    let output = output.with_context(|| format!("in {}", page.path.display()))?;

    let mut outputs = output.stdout.split_inclusive(SEPARATOR);
    let mut mismatches = Vec::new();
    for example in examples {
        let place = format!("{}:{}", page.path.display(), example.line);
        let output = outputs.next().unwrap_or_default();
        let printed = output
            .strip_suffix(SEPARATOR)
            .with_context(|| format!("{place}: the shell ended here\n{output}"))?;
        if !output_matches(&example.shown, printed) {
            let Example { command, shown, .. } = example;
            mismatches.push(format!(
                "{place}: $ {command}\n--- the page shows\n{shown}--- the command printed\n{printed}"
            ));
        }
    }
    Ok(mismatches)
}

#[tokio::test]
async fn every_example_prints_what_its_page_shows() -> Result<()> {
    // Building comes first, so that it does not use up the time that the demo has to start.
    for name in SHIPPED {
        testbed::binary(name)?;
    }
    testbed::example("scan-steps")?;
    let temporary = Scratch::new()?;
    let demo = Process::command(env!("CARGO_BIN_EXE_xtask"))
        .args(["demo", "--keep"])
        .env("TMPDIR", temporary.path())
        .spawn()?;
    demo.wait_for_log("Stop a controller").await?;
    // These are the lines that a reader pastes into a second terminal.
    let shown = demo.stdout();
    let exports = shown.lines().filter(|line| line.starts_with("  export "));
    // kubectl's wording differs between versions, so the pinned one comes before the machine's.
    let kubectl = programs::find_pinned(programs::KUBECTL)?;
    let setup = format!(
        "PATH=\"{}:$PATH\"\n{}",
        kubectl.parent().unwrap_or(&kubectl).display(),
        Vec::from_iter(exports).join("\n")
    );

    let mut pages = page::read_all(workspace_root())?;
    pages.retain(|page| page.path.starts_with("docs") || page.path == Path::new("README.md"));
    ensure!(
        pages.iter().any(|page| !page.console_blocks.is_empty()),
        "no page has an example"
    );
    let mut failures = Vec::new();
    for page in &pages {
        failures.extend(mismatches(page, &setup).await?);
    }
    demo.signal(Signal::SIGINT)?;
    demo.wait().await?;
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    Ok(())
}

#[tokio::test]
async fn a_page_runs_in_one_shell_and_wrong_output_is_found() -> Result<()> {
    let markdown = "\
```console
$ word=$GREETING; false
$ echo $? \\
    $word >&2
1 hello
```
```sh
$ exit
```
```console
$ cat <<EOF
$ $word
EOF
... hello
$ echo $word
goodbye
```
";
    assert_eq!(
        mismatches(&Page::parse("a.md", markdown), "GREETING=hello").await?,
        ["a.md:15: $ echo $word\n--- the page shows\ngoodbye\n--- the command printed\nhello\n"]
    );
    Ok(())
}

#[tokio::test]
async fn a_block_that_cannot_run_to_its_end_is_an_error() {
    for (block, expected) in [
        ("ls", "a.md:2: a console block starts with `$ `"),
        ("$ cat <<EOF\ntext", "a.md:2: the command has no end"),
        ("$ true\n$ exit\n$ true", "a.md:3: the shell ended here\n"),
    ] {
        let page = Page::parse("a.md", &format!("```console\n{block}\n```\n"));
        let error = mismatches(&page, "").await.err().map(|it| it.to_string());
        assert_eq!(error.as_deref(), Some(expected));
    }
}
