//! The workspace's own executables, built on demand.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// The binaries that ship, each from the package of its name.
pub const SHIPPED: [&str; 7] = [
    "audit-manager",
    "token-requestor",
    "scan-operator",
    "lurker",
    "cosi-sidecar",
    "cosi-controller",
    "cosi-driver",
];

/// Names a folder of prebuilt [`SHIPPED`] binaries, which are then used in place of a build.
pub const BINARIES_VARIABLE: &str = "FLOTILLA_BINARIES";

/// The linker script of release builds, from the workspace's root.
pub const LINK_ORDER: &str = ".cargo/link-order.ld";

/// A fixed address leaves no relocations to apply, which would dirty pages in every process.
const STATIC_FLAGS: &str = "-C target-feature=+crt-static -C relocation-model=static";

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
    match prebuilt().filter(|_| SHIPPED.contains(&name)) {
        Some(folder) => existing(folder.join(name)),
        None => build_once(name, cargo_build(&["--bin", name])),
    }
}

/// [`binary`], as it ships: see [`release_binaries`].
pub fn release_binary(name: &str) -> Result<PathBuf> {
    existing(release_binaries()?.join(name))
}

/// [`binary`], for a cargo example.
pub fn example(name: &str) -> Result<PathBuf> {
    build_once(name, cargo_build(&["--example", name]))
}

/// [`release_binary`], for a cargo example of a shipped package.
pub fn release_example(name: &str) -> Result<PathBuf> {
    match prebuilt() {
        Some(folder) => existing(folder.join("examples").join(name)),
        None => build_once(name, release_build(&["--example", name])),
    }
}

/// The folder of all [`SHIPPED`] binaries, optimised and statically linked.
pub fn release_binaries() -> Result<PathBuf> {
    prebuilt().map_or_else(|| build_shipped(release_build(&[])), Ok)
}

/// The folder of all [`SHIPPED`] binaries, statically linked from the libraries that tests use.
pub fn static_dev_binaries() -> Result<PathBuf> {
    // RUSTFLAGS would rebuild every library, and so would `cargo rustc`, which resolves features
    // for one package. The wrapper changes only the binaries. Cargo cannot see that, so a profile
    // setting of their own keeps them apart from the dynamic ones.
    let mut command = cargo_build(&["--config", "build.rustc-wrapper='.cargo/link-static'"]);
    command.env_remove("RUSTC_WRAPPER");
    for name in SHIPPED {
        let strip = format!("profile.dev.package.{name}.strip=true");
        command.args(["--bin", name, "--config", &strip]);
    }
    build_shipped(command)
}

/// The Rust target of what ships from this machine.
pub fn release_target() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

fn prebuilt() -> Option<PathBuf> {
    std::path::absolute(env::var_os(BINARIES_VARIABLE)?).ok()
}

fn existing(path: PathBuf) -> Result<PathBuf> {
    ensure!(path.is_file(), "there is no {}", path.display());
    Ok(path)
}

/// Without `--package`, features resolve as for the whole workspace and nothing builds twice.
fn cargo_build(selection: &[&str]) -> Command {
    let mut command = cargo();
    command.arg("build").args(selection);
    command
}

fn release_build(selection: &[&str]) -> Command {
    // Elsewhere rustc links with GNU ld, which takes many minutes over the script's patterns.
    let flags = match env::consts::ARCH {
        "x86_64" => format!("{STATIC_FLAGS} -C link-arg=-T{LINK_ORDER}"),
        _ => STATIC_FLAGS.to_owned(),
    };
    let mut command = cargo_build(selection);
    command
        // With `--target`, the flags spare procedural macros, which cannot be static.
        .args(["--release", "--target", &release_target()])
        .env("RUSTFLAGS", flags)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        // Naming the packages keeps the testbed's features, such as tokio's test-util, out.
        .args(SHIPPED.iter().flat_map(|name| ["--package", name]));
    command
}

fn build_shipped(command: Command) -> Result<PathBuf> {
    let mut path = build_once(SHIPPED[0], command)?;
    path.pop();
    Ok(path)
}

fn build_once(name: &str, command: Command) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeMap<String, Result<PathBuf, String>>> = Mutex::new(BTreeMap::new());
    let words: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    let line = words.join(" ");
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built
        .entry(line)
        .or_insert_with_key(|line| build(name, line, command).map_err(|error| format!("{error:#}")))
        .clone()
        .map_err(|error| anyhow!(error))
}

fn build(name: &str, line: &str, mut command: Command) -> Result<PathBuf> {
    command.arg("--message-format=json-render-diagnostics");
    if !std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        command.arg("--quiet");
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let output = crate::child::spawn(command)
        .and_then(|child| child.wait_with_output())
        .context("could not run cargo")?;
    ensure!(output.status.success(), "`cargo {line}` failed");

    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}
