//! Container images made of files from this machine, since a sealed node can pull none.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Process;

/// This machine's architecture, as images name it.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

/// One layer, which runs as user 65532.
#[derive(Debug)]
pub struct Image {
    name: String,
    entrypoint: Vec<String>,
    /// Where each file is here, and where in the image.
    files: Vec<(PathBuf, PathBuf)>,
}

impl Image {
    /// `program` and its shared libraries. It is installed at, and started as, `entrypoint`.
    pub async fn of(name: &str, program: &Path, entrypoint: &[&str]) -> Result<Self> {
        let mut image = Self {
            name: name.to_owned(),
            entrypoint: entrypoint.iter().map(|word| (*word).to_owned()).collect(),
            files: vec![(
                program.to_owned(),
                entrypoint.first().context("no entrypoint")?.into(),
            )],
        };
        for library in shared_libraries(program).await? {
            image = image.with_file(library);
        }
        Ok(image)
    }

    /// Adds a file of this machine, at the same path.
    pub fn with_file(mut self, path: impl AsRef<Path>) -> Self {
        self.files
            .push((path.as_ref().into(), path.as_ref().into()));
        self
    }

    /// In the form that `docker save` writes.
    pub(super) fn archive(&self) -> Result<Vec<u8>> {
        let mut layer = tar::Builder::new(Vec::new());
        for (here, there) in &self.files {
            let contents = std::fs::read(here)
                .with_context(|| format!("could not read {}", here.display()))?;
            add(&mut layer, there.strip_prefix("/")?, &contents)?;
        }
        let layer = layer.into_inner()?;
        let digest: String = Sha256::digest(&layer)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let config = json!({
            "os": "linux",
            "architecture": ARCHITECTURE,
            "config": {"User": "65532", "Entrypoint": self.entrypoint},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest =
            json!([{"RepoTags": [self.name], "Config": "config.json", "Layers": ["layer.tar"]}]);
        let mut archive = tar::Builder::new(Vec::new());
        add(&mut archive, "layer.tar".as_ref(), &layer)?;
        add(
            &mut archive,
            "config.json".as_ref(),
            config.to_string().as_bytes(),
        )?;
        add(
            &mut archive,
            "manifest.json".as_ref(),
            manifest.to_string().as_bytes(),
        )?;
        Ok(archive.into_inner()?)
    }
}

/// The paths of the libraries that `program` needs. A static one has none.
pub async fn shared_libraries(program: &Path) -> Result<Vec<String>> {
    let listing = Process::command("ldd")
        .arg(program)
        .quiet()
        .output()
        .await?;
    let words = listing.stdout.split_whitespace();
    Ok(words
        .filter(|word| word.starts_with('/'))
        .map(str::to_owned)
        .collect())
}

fn add(archive: &mut tar::Builder<Vec<u8>>, path: &Path, contents: &[u8]) -> Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(contents.len() as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    Ok(archive.append_data(&mut header, path, contents)?)
}
