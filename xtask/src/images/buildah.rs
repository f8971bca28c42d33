//! buildah, with a store that is gone afterwards.

use anyhow::{Context, Result};
use testbed::{Launch, Process, Scratch, programs};

/// buildah, with a temporary store of images.
pub struct Buildah {
    store: Scratch,
}

impl Buildah {
    /// Starts with an empty store.
    pub fn new() -> Result<Self> {
        programs::on_path("buildah")
            .context("buildah is not on PATH: on Debian, install buildah")?;
        Ok(Self {
            store: Scratch::new()?,
        })
    }

    /// A subcommand that uses the store.
    pub fn command(&self, subcommand: &str) -> Launch {
        Process::command("buildah")
            // The one driver that needs nothing of the file system or the kernel.
            .arg("--storage-driver=vfs")
            .flag("--root", self.store.path().join("root"))
            .flag("--runroot", self.store.path().join("run"))
            .arg(subcommand)
    }
}
