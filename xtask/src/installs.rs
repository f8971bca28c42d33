//! `cargo xtask installs`: `cargo install` of each binary, from git and from its package.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use testbed::{Process, SHIPPED, Scratch, workspace_root};

use crate::images::VERSION;
use crate::shell::{show, succeed};
use crate::table::heading;

#[derive(clap::Args)]
pub struct Options {
    /// The repository to install from [default: this checkout's last commit]
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// The build folder that all the installs share
    #[arg(long, value_name = "DIR", default_value = "target/installs")]
    target_dir: PathBuf,
}

pub async fn run(options: Options) -> Result<()> {
    let target = std::path::absolute(options.target_dir)?;
    let this_checkout = || format!("file://{}", workspace_root().display());
    let url = options.git.unwrap_or_else(this_checkout);

    heading(&format!("cargo install from {url}"));
    let root = Scratch::new()?;
    show(install(&root, &target).args(["--git", &url]).args(SHIPPED))?;
    prove(&root).await?;

    heading("cargo install from the packages");
    let (root, sources) = (Scratch::new()?, unpack_packages()?);
    for name in SHIPPED {
        let package = sources.path().join(format!("{name}-{VERSION}"));
        // Points its lock file at the unpacked libraries, and keeps every other version.
        let mut update = testbed::cargo();
        show(update.current_dir(&package).args(["update", "--workspace"]))?;
        show(install(&root, &target).arg("--path").arg(package))?;
    }
    drop(sources);
    prove(&root).await
}

fn install(root: &Scratch, target: &Path) -> Command {
    let mut cargo = testbed::cargo();
    cargo
        .current_dir(root.path())
        .args(["install", "--locked", "--debug", "--root=.", "--target-dir"])
        .arg(target)
        // A package has lost the workspace's profile, and could otherwise share no build.
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0");
    cargo
}

/// Packages every crate, and unpacks them outside the checkout where they stand in for crates.io's.
fn unpack_packages() -> Result<Scratch> {
    let (built, sources) = (Scratch::new()?, Scratch::new()?);
    show(
        testbed::cargo()
            .args(["package", "--workspace", "--no-verify", "--allow-dirty"])
            .args(["--exclude=bench", "--exclude=testbed", "--exclude=xtask"])
            .arg("--target-dir")
            .arg(built.path()),
    )?;
    let mut config = "[patch.crates-io]\n".to_owned();
    let suffix = format!("-{VERSION}.crate");
    for entry in fs::read_dir(built.path().join("package"))? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(&suffix) {
            tar::Archive::new(GzDecoder::new(File::open(entry.path())?))
                .unpack(sources.path())
                .with_context(|| format!("could not unpack the package of {name}"))?;
            if !SHIPPED.contains(&name) {
                config += &format!("{name}.path = '{name}-{VERSION}'\n");
            }
        }
    }
    sources.write(".cargo/config.toml", config)?;
    Ok(sources)
}

/// Runs the demo, which has a job for every binary, on those installed below `root`.
async fn prove(root: &Scratch) -> Result<()> {
    let binaries = root.path().join("bin");
    for name in SHIPPED {
        let version = succeed(Process::command(binaries.join(name)).arg("--version")).await?;
        ensure!(
            version.starts_with(&format!("{name} {VERSION}")),
            "{name} --version prints {version:?}"
        );
    }
    show(
        Command::new(std::env::current_exe()?)
            .arg("demo")
            .current_dir(root.path())
            .env(testbed::BINARIES_VARIABLE, binaries),
    )
}
