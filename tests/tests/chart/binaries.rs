//! What every binary offers to people.

use anyhow::{Result, ensure};
use testbed::{Process, Scratch, binary};

/// Each with a flag of its own.
const BINARIES: [(&str, &str); 7] = [
    ("audit-manager", "audit-interval"),
    ("token-requestor", "allow-target"),
    ("cosi-controller", "workers"),
    ("cosi-sidecar", "driver-addr"),
    ("cosi-driver", "public-s3-url"),
    ("scan-operator", "harden-scanners"),
    ("lurker", "missing-result"),
];

async fn output(name: &str, args: &[&str]) -> Result<String> {
    let output = Process::command(binary(name)?)
        .args(args)
        .quiet()
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "{name} {args:?}: {}",
        output.stderr
    );
    Ok(output.stdout)
}

#[tokio::test]
async fn each_has_a_version_and_help_with_examples() -> Result<()> {
    for (name, _) in BINARIES {
        let version = format!("{name} {}\n", env!("CARGO_PKG_VERSION"));
        assert_eq!(output(name, &["--version"]).await?, version);
        for flag in ["-h", "--help"] {
            let help = output(name, &[flag]).await?;
            let examples = help.split_once("\nExample").map(|(_, rest)| rest);
            assert!(examples.is_some_and(|it| it.contains(name)), "{help}");
            assert!(help.contains("--completions"), "{help}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn each_completes_its_flags() -> Result<()> {
    const PRESS_TAB: &str = r#"source "$1"; COMP_WORDS=("$2" "$3"); COMP_CWORD=1
        "$(complete -p "$2" | sed 's/.* -F \([^ ]*\).*/\1/')" "$2" "$3" "$2"; echo "${COMPREPLY[@]}""#;
    let folder = Scratch::new()?;
    for (name, flag) in BINARIES {
        let script = folder.write(name, output(name, &["--completions", "bash"]).await?)?;
        let typed = format!("--{}", &flag[..flag.len() - 1]);
        let bash = Process::command("bash")
            .args(["-c", PRESS_TAB, "bash"])
            .arg(script);
        let offered = bash.args([name, &typed]).output().await?.stdout;
        assert_eq!(offered.trim(), format!("--{flag}"), "{name}");
        for shell in ["zsh", "fish"] {
            let script = output(name, &["--completions", shell]).await?;
            assert!(script.contains(flag), "{name} for {shell}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn bash_completes_the_flags_of_a_subcommand() -> Result<()> {
    const PRESS_TAB: &str = r#"source "$1"; COMP_WORDS=(audit-manager check --basel); COMP_CWORD=2
        "$(complete -p audit-manager | sed 's/.* -F \([^ ]*\).*/\1/')" audit-manager --basel check
        echo "${COMPREPLY[@]}""#;
    let folder = Scratch::new()?;
    let script = output("audit-manager", &["--completions", "bash"]).await?;
    let bash = Process::command("bash").args(["-c", PRESS_TAB, "bash"]);
    let offered = bash.arg(folder.write("script", script)?).output().await?;
    assert_eq!(offered.stdout.trim(), "--baseline");
    Ok(())
}
