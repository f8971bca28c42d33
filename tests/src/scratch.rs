//! Temporary folders that do not pile up when their owners are killed.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

const PREFIX: &str = "flotilla-testbed-";
const LOCK: &str = ".in-use";

/// A private temporary folder. It is removed on drop or, if the process is killed first, when any
/// process next makes one.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    /// Makes an empty one.
    pub fn new() -> Result<Self> {
        remove_abandoned();
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .context("could not create a temporary folder")?;
        // The lock gets its name only once it is held, so nobody sees this folder as abandoned.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        let _lock = lock.persist(folder.path().join(LOCK))?;
        Ok(Self { folder, _lock })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file, creating the folders in `name`, and returns its full path.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("could not write {}", path.display()))?;
        Ok(path)
    }
}

fn remove_abandoned() {
    let user = nix::unistd::geteuid().as_raw();
    for entry in fs::read_dir(std::env::temp_dir())
        .into_iter()
        .flatten()
        .flatten()
    {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry
                .metadata()
                .is_ok_and(|folder| folder.is_dir() && folder.uid() == user);
        if ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
