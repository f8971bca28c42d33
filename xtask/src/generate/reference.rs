//! `docs/reference/`: each binary's help, and the metrics.

use anyhow::{Result, ensure};
use testbed::Process;

use super::{Files, GENERATED, metrics};

const BINARIES: [&str; 7] = [
    "audit-manager",
    "token-requestor",
    "cosi-controller",
    "cosi-sidecar",
    "cosi-driver",
    "scan-operator",
    "lurker",
];

pub async fn files() -> Result<Files> {
    let header = format!("<!-- {GENERATED} from the code. Do not edit. -->\n");
    let mut files = Files::new();
    for binary in BINARIES {
        let help = output_of(binary, &["--help"]).await?;
        let mut page = format!("{header}# {binary}\n\n```text\n{help}```\n");
        for command in subcommands(&help) {
            let help = output_of(binary, &[command, "--help"]).await?;
            page += &format!("\n## {binary} {command}\n\n```text\n{help}```\n");
        }
        let page = page.lines().map(|line| line.trim_end().to_owned() + "\n");
        files.insert(format!("docs/reference/{binary}.md"), page.collect());
    }
    files.insert(
        "docs/reference/metrics.md".into(),
        header + &metrics::page()?,
    );
    Ok(files)
}

/// What a binary prints with no environment, whose values and width its help would show.
pub async fn output_of(binary: &str, args: &[&str]) -> Result<String> {
    let command = Process::command("env")
        .arg("-i")
        .arg(testbed::binary(binary)?);
    let output = command.args(args).quiet().output().await?;
    ensure!(
        output.status.success(),
        "{binary} {}: {}",
        args.join(" "),
        output.stderr
    );
    Ok(output.stdout)
}

fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    help.lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
}
