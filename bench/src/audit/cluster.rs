//! A control plane that holds a model cluster. Loading takes minutes, so etcd's data can be kept.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testbed::{ControlPlane, Scratch};
use walkdir::WalkDir;
use xtask::audit::create_objects;

use super::model::Shape;
use super::requests::RequestLog;

pub struct ModelCluster {
    pub shape: Shape,
    // Dropped in this order.
    pub control_plane: ControlPlane,
    pub requests: RequestLog,
    _data: Scratch,
}

impl ModelCluster {
    /// Starts a fresh API server on the model's objects. It changes nothing that `cache` holds.
    pub async fn start(shape: Shape, cache: Option<&Path>) -> Result<Self> {
        let data = Scratch::new()?;
        let folder = data.path().join("etcd");
        match cache {
            Some(cache) => copy(&cached(shape, cache).await?, &folder)?,
            None => load(shape, &folder).await?,
        }
        let requests = RequestLog::new()?;
        let builder = requests.attach(ControlPlane::builder().etcd_data(folder));
        Ok(Self {
            shape,
            control_plane: builder.start().await?,
            requests,
            _data: data,
        })
    }
}

/// The folder in `cache` with etcd's data for `shape`. It is made if it is missing.
pub async fn cached(shape: Shape, cache: &Path) -> Result<PathBuf> {
    // A sample stands for the model's code, so that a change to it makes a new entry.
    let mut hasher = DefaultHasher::new();
    serde_json::to_string(&Shape { pods: 300, ..shape }.first_block())?.hash(&mut hasher);
    let folder = cache.join(format!("pods-{}-{:016x}", shape.pods, hasher.finish()));
    if !folder.exists() {
        fs::create_dir_all(cache)
            .with_context(|| format!("could not create {}", cache.display()))?;
        let unfinished = tempfile::tempdir_in(cache)?;
        let data = unfinished.path().join("etcd");
        load(shape, &data).await?;
        fs::rename(data, &folder)
            .with_context(|| format!("could not create {}", folder.display()))?;
    }
    Ok(folder)
}

async fn load(shape: Shape, data: &Path) -> Result<()> {
    let cluster = ControlPlane::builder().etcd_data(data).start().await?;
    let (started, mut objects) = (Instant::now(), 0);
    for block in shape.blocks() {
        create_objects(&cluster, &block).await?;
        objects += block.len();
        eprintln!(
            "Loading {shape}: {objects} objects in {:.0?}",
            started.elapsed()
        );
    }
    // etcd is about to be killed, and writes its database out ten times a second.
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
