//! Real S3 stores, and a stand-in for AWS.

mod garage;
mod key;
mod seaweedfs;

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};

pub use self::key::S3Key;
use crate::{Launch, Process, Scratch, eventually, free_port, programs};

/// Which server a store is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StoreKind {
    /// It speaks IAM, and does not isolate tenants. Its first write can stall for 15 seconds.
    #[default]
    SeaweedFs,
    /// This release takes some writes without a secret key, so it does not isolate tenants.
    Minio,
    /// Its admin's key reaches a bucket that it did not create only after [`S3Key::open_bucket`].
    Garage,
    /// It answers as AWS does, but checks no key and no policy.
    Moto,
}

/// Reads the name of a real store.
impl FromStr for StoreKind {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "seaweedfs" => Self::SeaweedFs,
            "minio" => Self::Minio,
            "garage" => Self::Garage,
            _ => bail!("expected seaweedfs, minio or garage"),
        })
    }
}

/// A fresh store on loopback, stopped and erased on drop.
pub struct ObjectStore {
    admin: S3Key,
    // Dropped in this order.
    server: Process,
    _folder: Scratch,
    /// Files that the server makes outside its folder.
    strays: Vec<PathBuf>,
}

impl ObjectStore {
    /// Starts SeaweedFS and waits until it answers.
    pub async fn start() -> Result<Self> {
        Self::of(StoreKind::SeaweedFs).await
    }

    /// Starts a store of this kind and waits until it answers.
    pub async fn of(kind: StoreKind) -> Result<Self> {
        Self::launch(kind, true).await
    }

    /// Starts SeaweedFS with its own defaults: it deletes full buckets, and a user without a
    /// policy may do anything.
    pub async fn start_with_defaults() -> Result<Self> {
        Self::launch(StoreKind::SeaweedFs, false).await
    }

    async fn launch(kind: StoreKind, is_strict: bool) -> Result<Self> {
        let (folder, mut strays) = (Scratch::new()?, Vec::new());
        let mut admin = S3Key::new(free_port()?, "admin".into(), random_hex(64));
        admin.kind = kind;
        let command = match kind {
            StoreKind::SeaweedFs => seaweedfs::command(&admin, &folder, is_strict, &mut strays)?,
            StoreKind::Minio => minio(&admin)?,
            StoreKind::Garage => garage::command(&mut admin, &folder)?,
            StoreKind::Moto => moto(&admin)?,
        };
        let store = Self {
            server: command.current_dir(folder.path()).quiet().spawn()?,
            admin,
            _folder: folder,
            strays,
        };
        // The outer result is "not yet", the inner one "never".
        eventually("the object store answers", async || {
            match store.server.ensure_running() {
                Ok(()) => store.ensure_ready().await.map(Ok),
                Err(exit) => Ok(Err(exit)),
            }
        })
        .await
        .map_err(|error| anyhow!("{error:#}\n{}", store.server.tail()))??;
        Ok(store)
    }

    async fn ensure_ready(&self) -> Result<()> {
        let path = match self.admin.kind {
            StoreKind::Garage => return garage::set_up(&self.admin).await,
            StoreKind::Minio => "/minio/admin/v3/list-canned-policies",
            StoreKind::SeaweedFs | StoreKind::Moto => "/",
        };
        let (status, body) = self.admin.send("GET", path, "").await?;
        ensure!(status == 200, "GET {path} answers {status}: {body}");
        Ok(())
    }

    /// The key that may do everything.
    pub fn admin(&self) -> &S3Key {
        &self.admin
    }

    /// Its process, to read its log or to freeze it.
    pub fn process(&self) -> &Process {
        &self.server
    }
}

impl Drop for ObjectStore {
    fn drop(&mut self) {
        for file in &self.strays {
            let _ = std::fs::remove_file(file);
        }
    }
}

fn minio(admin: &S3Key) -> Result<Launch> {
    Ok(Process::command(programs::find(programs::MINIO)?)
        .args(["server", "--certs-dir=certs", "--config-dir=config"])
        .flag("--address", format!("127.0.0.1:{}", admin.port()))
        .arg("data")
        .env("MINIO_ROOT_USER", &admin.id)
        .env("MINIO_ROOT_PASSWORD", &admin.secret)
        .env("MINIO_BROWSER", "off")
        .env("MINIO_UPDATE", "off")
        .env("MINIO_CALLHOME_ENABLE", "off")
        // It then reserves less memory, and accepts a folder on the root disk.
        .env("MINIO_CI_CD", "on"))
}

fn moto(admin: &S3Key) -> Result<Launch> {
    Ok(Process::command("python3")
        .args(["-m", "moto.server", "--host=127.0.0.1"])
        .flag("--port", admin.port().to_string())
        .env("PYTHONPATH", programs::moto()?)
        .env("AWS_EC2_METADATA_DISABLED", "true"))
}

fn random_hex(length: usize) -> String {
    String::from_iter((0..length).map(|_| fastrand::digit(16)))
}
