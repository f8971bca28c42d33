//! The chart's package, whose default images are the release's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use testbed::{Process, Scratch, helm, programs};

use crate::images::{REGISTRY, VERSION};
use crate::shell::succeed;

pub async fn package(registry: &str, out: &Path) -> Result<PathBuf> {
    let folder = Scratch::new()?;
    let copy = folder.path().join("chart");
    let source = helm::chart();
    succeed(Process::command("cp").arg("-RL").args([&source, &copy])).await?;
    // As text, which keeps the comments that `helm show values` prints.
    let values = fs::read_to_string(copy.join("values.yaml"))?;
    let default = format!("registry: {REGISTRY}\n");
    ensure!(values.contains(&default), "values.yaml lacks {default:?}");
    let values = values.replace(&default, &format!("registry: {registry}\n"));
    fs::write(copy.join("values.yaml"), values)?;

    let command = Process::command(programs::find(programs::HELM)?)
        .args(["package", "--version", VERSION, "--app-version", VERSION])
        .flag("--destination", out);
    succeed(command.arg(copy)).await?;
    let package = out.join(format!("flotilla-{VERSION}.tgz"));
    ensure!(package.is_file(), "helm wrote no {}", package.display());
    Ok(package)
}
