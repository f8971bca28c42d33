//! Running etcd, and restoring it from a snapshot.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::proxy::lock;
use crate::{Launch, Process, Signal, eventually, free_port, http_get, programs};

/// A cluster of one member.
pub(super) struct Etcd {
    port: u16,
    peer_url: String,
    data: PathBuf,
    process: Mutex<Option<Process>>,
}

impl Etcd {
    pub async fn start(data: PathBuf) -> Result<Self> {
        let etcd = Self {
            port: free_port()?,
            peer_url: format!("http://127.0.0.1:{}", free_port()?),
            data,
            process: Mutex::default(),
        };
        etcd.spawn().await?;
        Ok(etcd)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn ensure_running(&self) -> Result<()> {
        lock(&self.process)
            .iter()
            .try_for_each(Process::ensure_running)
    }

    pub async fn save(&self, snapshot: &Path) -> Result<()> {
        let save = etcdctl()?.flag("--endpoints", self.url());
        succeed(save.args(["snapshot", "save"]).arg(snapshot)).await
    }

    pub async fn restore(&self, snapshot: &Path) -> Result<()> {
        let running = lock(&self.process).take();
        if let Some(process) = running {
            process.signal(Signal::SIGKILL)?;
            process.wait().await?;
        }
        std::fs::remove_dir_all(&self.data)?;
        let restore = etcdctl()?.args(["snapshot", "restore"]).arg(snapshot);
        succeed(self.as_member(restore)).await?;
        self.spawn().await
    }

    /// Does by writes what `--bump-revision` and `--mark-compacted` do in a later etcd's restore.
    pub async fn bump(&self, revisions: u32) -> Result<()> {
        let client = kube::Client::try_from(kube::Config::new(self.url().parse()?))?;
        let call = async |method: &str, body: Value| -> Result<Value> {
            let request = http::Request::post(format!("/v3/kv/{method}"));
            Ok(client
                .request(request.body(body.to_string().into())?)
                .await?)
        };
        let mut revision = Value::Null;
        for _ in 0..revisions {
            // The key is `bump`, in base64.
            revision = call("put", json!({"key": "YnVtcA=="})).await?["header"]["revision"].take();
        }
        call("compaction", json!({"revision": revision}))
            .await
            .map(drop)
    }

    fn as_member(&self, launch: Launch) -> Launch {
        launch
            .flag("--data-dir", &self.data)
            .flag("--initial-advertise-peer-urls", &self.peer_url)
            .flag("--initial-cluster", format!("default={}", self.peer_url))
    }

    async fn spawn(&self) -> Result<()> {
        let etcd = self
            .as_member(Process::command(programs::find(programs::ETCD)?))
            .flag("--listen-client-urls", self.url())
            .flag("--advertise-client-urls", self.url())
            .flag("--listen-peer-urls", &self.peer_url)
            .flag("--quota-backend-bytes", (8_u64 << 30).to_string())
            .args([
                "--unsafe-no-fsync",
                "--experimental-watch-progress-notify-interval=5s",
            ])
            // The only member elects itself after this long.
            .args(["--heartbeat-interval=20", "--election-timeout=100"])
            .quiet()
            .spawn()?;
        eventually("etcd is ready", async || {
            if let Err(exit) = etcd.ensure_running() {
                return Ok(Err(exit));
            }
            let (status, body) = http_get(self.port, "/health").await?;
            ensure!(status == 200, "/health answers {status}: {body}");
            Ok(Ok(()))
        })
        .await??;
        *lock(&self.process) = Some(etcd);
        Ok(())
    }
}

fn etcdctl() -> Result<Launch> {
    Ok(Process::command(programs::find(programs::ETCDCTL)?).quiet())
}

async fn succeed(launch: Launch) -> Result<()> {
    let output = launch.output().await?;
    ensure!(output.status.success(), "etcdctl failed: {}", output.stderr);
    Ok(())
}
