//! The workspace's own executables, built on demand.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// The folder that holds the workspace's `Cargo.toml`.
pub fn workspace_root() -> &'static Path {
    let testbed = Path::new(env!("CARGO_MANIFEST_DIR"));
    testbed.parent().unwrap_or(testbed)
}

/// A `cargo` command in the workspace root that shares its build cache with the calling cargo.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace_root());
    // Cargo set these for the running program. Build scripts watch them, so passing them on would
    // rebuild ring and everything above it.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|p| text.starts_with(p))
        {
            command.env_remove(&name);
        }
    }
    command
}

/// The path of one of the workspace's binaries. The first call in a process builds it, and blocks.
pub fn binary(name: &str) -> Result<PathBuf> {
    build_once(name, &["--bin", name])
}

/// [`binary`], with the release profile.
pub fn release_binary(name: &str) -> Result<PathBuf> {
    build_once(name, &["--release", "--bin", name])
}

/// [`binary`], for a cargo example.
pub fn example(name: &str) -> Result<PathBuf> {
    build_once(name, &["--example", name])
}

fn build_once(name: &str, selection: &[&str]) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeMap<String, Result<PathBuf, String>>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built
        .entry(selection.join(" "))
        .or_insert_with(|| build(name, selection).map_err(|error| format!("{error:#}")))
        .clone()
        .map_err(|error| anyhow!(error))
}

fn build(name: &str, selection: &[&str]) -> Result<PathBuf> {
    let mut command = cargo();
    // Without `--package`, features resolve as for the whole workspace and nothing builds twice.
    command
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(selection);
    if !std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        command.arg("--quiet");
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let output = crate::child::spawn(command)
        .and_then(|child| child.wait_with_output())
        .context("could not run cargo")?;
    ensure!(
        output.status.success(),
        "`cargo build {}` failed",
        selection.join(" ")
    );

    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}
