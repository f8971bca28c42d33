//! moto, a Python program that stands in for AWS.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

const REQUIREMENTS: &str = include_str!("moto.txt");

/// The folder to put on `PYTHONPATH`. Blocks while pip installs the pinned packages into it.
pub fn moto() -> Result<PathBuf> {
    let python = Command::new("python3").arg("--version").output();
    let python = python.context("moto needs Python 3 with pip")?.stdout;
    let hash = Sha256::digest([&python, REQUIREMENTS.as_bytes()].concat());
    let hash = String::from_iter(hash[..6].iter().map(|byte| format!("{byte:02x}")));
    let folder = super::cache()?.join(format!("moto-{hash}"));
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let (partial, installed) = (folder.join("partial"), folder.join("packages"));
    if !installed.exists() {
        let pins = REQUIREMENTS.lines().filter(|line| !line.starts_with('#'));
        let pip = Command::new("python3")
            .args(["-m", "pip", "install", "--disable-pip-version-check"])
            .args(["--no-deps", "--only-binary=:all:", "--no-compile"])
            .args(["--upgrade", "--target"])
            .arg(&partial)
            .args(pins)
            .output()?;
        let errors = String::from_utf8_lossy(&pip.stderr);
        ensure!(pip.status.success(), "could not install moto: {errors}");
        fs::rename(partial, &installed)?;
    }
    Ok(installed)
}
