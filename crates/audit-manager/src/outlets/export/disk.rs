//! The driver `disk`: a file of JSON lines for each audit, which a sidecar reads and deletes.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use serde_json::Value;

const MAX_FILES: u64 = 5;
const TTL_RANGE: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(600)];
/// An audit's id in a file's name, with every digit as 0.
const STEM: &str = "0000-00-00T00_00_00Z";

pub struct Disk {
    folder: PathBuf,
    files_kept: usize,
}

impl Disk {
    pub fn load(config: &Value, channel: &str) -> Result<Self, String> {
        let path = config["path"]
            .as_str()
            .filter(|path| !path.is_empty() && !path.contains(".."));
        let path = path.ok_or("spec.config.path: a path without `..` is required")?;
        let files_kept = config["maxAuditResults"]
            .as_u64()
            .filter(|count| (1..=MAX_FILES).contains(count));
        let files_kept = files_kept.ok_or_else(|| {
            format!("spec.config.maxAuditResults: a number from 1 to {MAX_FILES} is required")
        })?;
        if let Some(ttl) = config["closedConnectionTTL"].as_str()
            && !go_compat::duration::parse(ttl)
                .is_ok_and(|ttl| (TTL_RANGE[0]..=TTL_RANGE[1]).contains(&ttl))
        {
            return Err(format!(
                "spec.config.closedConnectionTTL: {ttl:?} is not between 1m and 10m"
            ));
        }
        Ok(Self {
            folder: Path::new(path).join(channel),
            files_kept: files_kept as usize,
        })
    }

    pub fn begin(&self, audit_id: &str) -> anyhow::Result<AuditFile<'_>> {
        let path = self.folder.join(audit_id.replace(':', "_") + ".txt");
        let create = || {
            fs::create_dir_all(&self.folder)?;
            // The sidecar runs as another user. If it made the folder, the mode is its business.
            fs::set_permissions(&self.folder, Permissions::from_mode(0o777)).ok();
            self.remove_abandoned()?;
            // Others can write here, so a link in the file's place must not be followed.
            let file = File::create_new(&path)?;
            file.set_permissions(Permissions::from_mode(0o666))?;
            file.try_lock()?;
            io::Result::Ok(file)
        };
        let file = create()
            .with_context(|| format!("cannot create a file in {}", self.folder.display()))?;
        Ok(AuditFile {
            disk: self,
            writer: BufWriter::new(file),
            path,
        })
    }

    /// The files of ours with this extension, oldest first.
    fn own_files(&self, extension: &str) -> io::Result<Vec<PathBuf>> {
        let (pattern, mut paths) = (format!("{STEM}.{extension}"), Vec::new());
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let name = entry.file_name();
            let shape = name
                .to_string_lossy()
                .replace(|next: char| next.is_ascii_digit(), "0");
            if shape == pattern && entry.file_type().is_ok_and(|kind| kind.is_file()) {
                paths.push(entry.path());
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// What a killed process left half written.
    fn remove_abandoned(&self) -> io::Result<()> {
        let is_unlocked =
            |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock().is_ok());
        self.own_files("txt")?
            .into_iter()
            .filter(is_unlocked)
            .try_for_each(remove)
    }
}

/// The sidecar may have been faster.
fn remove(path: PathBuf) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Dropped unfinished, it leaves nothing behind.
pub struct AuditFile<'a> {
    disk: &'a Disk,
    writer: BufWriter<File>,
    path: PathBuf,
}

impl AuditFile<'_> {
    pub fn write_line(&mut self, message: &[u8]) -> anyhow::Result<()> {
        let written = self.writer.write_all(message);
        let written = written.and_then(|()| self.writer.write_all(b"\n"));
        written.with_context(|| self.failure())
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        let finished = self.path.with_extension("log");
        let mut finish = || {
            self.writer.flush()?;
            self.writer.get_ref().unlock()?;
            fs::rename(&self.path, &finished)?;
            // Whatever the clock has done, the file just written stays.
            let mut others = self.disk.own_files("log")?;
            others.retain(|path| *path != finished);
            let newest_first = others.into_iter().rev();
            newest_first
                .skip(self.disk.files_kept - 1)
                .try_for_each(remove)
        };
        finish().with_context(|| self.failure())
    }

    /// The message leaves the file's name out, so that a lasting failure is a lasting status.
    fn failure(&self) -> String {
        format!("cannot write in {}", self.disk.folder.display())
    }
}

impl Drop for AuditFile<'_> {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_our_own_old_and_unfinished_files_are_removed() -> anyhow::Result<()> {
        let root = tempfile::tempdir()?;
        let disk = Disk::load(&json!({"path": root.path(), "maxAuditResults": 2}), "c").unwrap();
        fs::create_dir(&disk.folder)?;
        for name in ["notes.log", "2020-01-01T00_00_00Z.txt"] {
            fs::write(disk.folder.join(name), "")?;
        }
        for second in 1..=3 {
            let mut file = disk.begin(&format!("2026-01-01T00:00:0{second}Z"))?;
            file.write_line(b"{}")?;
            assert!(File::open(&file.path)?.try_lock().is_err());
            file.finish()?;
        }
        drop(disk.begin("2026-01-01T00:00:04Z")?);

        let mut names: Vec<_> = fs::read_dir(&disk.folder)?
            .flatten()
            .map(|entry| entry.file_name())
            .collect();
        names.sort();
        assert_eq!(
            names,
            [
                "2026-01-01T00_00_02Z.log",
                "2026-01-01T00_00_03Z.log",
                "notes.log"
            ]
        );
        let newest = disk.folder.join(&names[1]);
        assert_eq!(fs::read_to_string(&newest)?, "{}\n");
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(&disk.folder), mode(&newest)], [0o777, 0o666]);
        Ok(())
    }
}
