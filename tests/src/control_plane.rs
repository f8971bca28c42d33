//! Starting etcd and kube-apiserver.

mod etcd;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use self::etcd::Etcd;
use crate::api::Resource;
use crate::kubeconfig::{Access, loopback_certificate};
use crate::{Process, Scratch, Signal, eventually, free_port, programs, rbac};

const API_SERVER_FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // A loopback address is not a valid endpoint of the `kubernetes` Service.
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.89.0.0/16",
    "--authorization-mode=RBAC",
    // OpenShift turns it on, and it only ever refuses more.
    "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    "--allow-privileged",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--api-audiences=https://kubernetes.default.svc,gardener",
    "--profiling=false",
    // Listing these would probe fixed ports of this machine that are not ours.
    "--runtime-config=/v1/componentstatuses=false",
];

/// The options of a [`ControlPlane`].
#[derive(Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    api_server_flags: Vec<String>,
    mounts_tokens: bool,
    etcd_data: Option<PathBuf>,
    request_records: Option<PathBuf>,
}

impl ControlPlaneBuilder {
    /// Gives pods their ServiceAccount's token, for a cluster that has a controller manager.
    pub(crate) fn mount_tokens(mut self) -> Self {
        self.mounts_tokens = true;
        self
    }

    /// Passes one more flag to kube-apiserver, after the default ones.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.api_server_flags.push(flag.into());
        self
    }

    /// Keeps etcd's data in `folder`, which outlives the control plane. It starts from what is there.
    pub fn etcd_data(mut self, folder: impl Into<PathBuf>) -> Self {
        self.etcd_data = Some(folder.into());
        self
    }

    /// Records ServiceAccounts' requests in `folder`, whatever [`rbac::RECORDS_VARIABLE`] says.
    pub fn record_requests(mut self, folder: impl Into<PathBuf>) -> Self {
        self.request_records = Some(folder.into());
        self
    }

    /// Starts it and waits until it is ready.
    pub async fn start(self) -> Result<ControlPlane> {
        let api_server_program = programs::find(programs::KUBE_APISERVER)?;
        let folder = Scratch::new()?;
        let etcd_data = self.etcd_data.unwrap_or(folder.path().join("etcd"));
        let etcd = Etcd::start(etcd_data).await?;

        let port = free_port()?;
        let serving = loopback_certificate()?;
        let signing_key = rcgen::KeyPair::generate()?;
        let admin = Access {
            server: format!("https://127.0.0.1:{port}"),
            certificate_pem: serving.cert.pem(),
            token: random_token()?,
            namespace: "default".to_owned(),
        };
        let tokens = format!("{},admin,admin,system:masters\n", admin.token);
        let mut flags = vec![
            format!("--etcd-servers={}", etcd.url()),
            format!("--secure-port={port}"),
            format!("--cert-dir={}", folder.path().display()),
        ];
        for (flag, file, contents) in [
            ("--tls-cert-file", "serving.crt", serving.cert.pem()),
            (
                "--tls-private-key-file",
                "serving.key",
                serving.signing_key.serialize_pem(),
            ),
            (
                "--service-account-key-file",
                "accounts.pub",
                signing_key.public_key_pem(),
            ),
            (
                "--service-account-signing-key-file",
                "accounts.key",
                signing_key.serialize_pem(),
            ),
            ("--token-auth-file", "tokens.csv", tokens),
        ] {
            flags.push(format!(
                "{flag}={}",
                folder.write(file, contents)?.display()
            ));
        }
        flags.extend(API_SERVER_FLAGS.iter().map(|&flag| flag.to_owned()));
        if !self.mounts_tokens {
            // No controller runs that would create each namespace's default account.
            flags.push("--disable-admission-plugins=ServiceAccount".to_owned());
        }
        if let Some(records) = self.request_records.or_else(rbac::records_folder) {
            flags.extend(rbac::recording_flags(&records, &folder)?);
        }
        flags.extend(self.api_server_flags);

        let cluster = ControlPlane {
            kubeconfig: folder.write("kubeconfig", admin.to_kubeconfig())?,
            config: admin.client_config()?,
            resources: Mutex::default(),
            kubeconfigs_issued: AtomicUsize::new(0),
            admin,
            api_server: spawn_api_server(&api_server_program, &flags)?,
            restarted: Mutex::default(),
            api_server_command: (api_server_program, flags),
            etcd,
            folder,
        };
        cluster.wait_until_ready().await?;
        Ok(cluster)
    }
}

/// A fresh etcd and kube-apiserver with RBAC, stopped and erased on drop.
///
/// There is no node and no controller manager: pods never run, owned objects are not collected,
/// and a deleted namespace stays terminating.
pub struct ControlPlane {
    pub(crate) resources: Mutex<HashMap<(String, String), Resource>>,
    admin: Access,
    config: kube::Config,
    kubeconfig: PathBuf,
    kubeconfigs_issued: AtomicUsize,
    api_server_command: (PathBuf, Vec<String>),
    // Dropped in this order.
    api_server: Process,
    restarted: Mutex<Option<Process>>,
    etcd: Etcd,
    folder: Scratch,
}

impl ControlPlane {
    /// Starts one with the default options and waits until it is ready.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    /// Starts from the default options.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// A new client with every permission, tied to the current tokio runtime. It does not retry.
    pub fn client(&self) -> kube::Client {
        kube::Client::try_from(self.config.clone()).expect("the same settings worked at start-up")
    }

    /// The path of a kubeconfig with every permission.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The first API server's process, to read its log or to freeze it.
    pub fn api_server(&self) -> &Process {
        &self.api_server
    }

    /// Kills kube-apiserver. etcd keeps running.
    pub fn stop_api_server(&self) -> Result<()> {
        if self.restarted().take().is_none() && self.api_server.ensure_running().is_ok() {
            self.api_server.signal(Signal::SIGKILL)?;
        }
        Ok(())
    }

    /// Starts a stopped kube-apiserver again at the same address, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        self.api_server.wait().await?;
        let (program, flags) = &self.api_server_command;
        *self.restarted() = Some(spawn_api_server(program, flags)?);
        self.wait_until_ready().await
    }

    /// Saves a snapshot of etcd, and returns its path.
    pub async fn snapshot(&self) -> Result<PathBuf> {
        let name = format!("snapshot-{:016x}", fastrand::u64(..));
        let snapshot = self.folder.path().join(name);
        self.etcd.save(&snapshot).await?;
        Ok(snapshot)
    }

    /// Kills kube-apiserver and etcd, restores a [snapshot](Self::snapshot), and starts both again.
    ///
    /// The revision goes back to the snapshot's. `bump` adds to it, and compacts the history.
    pub async fn restore(&self, snapshot: &Path, bump: Option<u32>) -> Result<()> {
        self.stop_api_server()?;
        self.etcd.restore(snapshot).await?;
        if let Some(revisions) = bump {
            self.etcd.bump(revisions).await?;
        }
        self.start_api_server().await
    }

    fn restarted(&self) -> MutexGuard<'_, Option<Process>> {
        self.restarted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn with_api_server<T>(&self, look: impl FnOnce(&Process) -> T) -> T {
        look(self.restarted().as_ref().unwrap_or(&self.api_server))
    }

    /// The path of a new kubeconfig that acts as an existing ServiceAccount, in its namespace.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        const YEAR: u32 = 365 * 24 * 3600;
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let reply = self
            .post(&path, &json!({"spec": {"expirationSeconds": YEAR}}))
            .await?;
        let token = reply["status"]["token"]
            .as_str()
            .ok_or_else(|| anyhow!("{path}: no token"))?;
        let access = Access {
            token: token.to_owned(),
            namespace: namespace.to_owned(),
            ..self.admin.clone()
        };
        let number = self.kubeconfigs_issued.fetch_add(1, Ordering::Relaxed);
        self.folder.write(
            format!("kubeconfig-{number}-{name}"),
            access.to_kubeconfig(),
        )
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let client = kube::Client::try_from(self.config.clone())?;
        for path in [
            "/readyz",
            "/api/v1/namespaces/default",
            "/api/v1/namespaces/kube-system",
        ] {
            // The outer result is "not yet", the inner one "never".
            eventually("the API server is ready", async || {
                if let Err(exit) = self
                    .etcd
                    .ensure_running()
                    .and(self.with_api_server(Process::ensure_running))
                {
                    return Ok(Err(exit));
                }
                client
                    .request_text(http::Request::get(path).body(Vec::new())?)
                    .await?;
                Ok(Ok(()))
            })
            .await
            .map_err(|error| anyhow!("{error:#}\n{}", self.with_api_server(Process::tail)))??;
        }
        Ok(())
    }
}

fn spawn_api_server(program: &Path, flags: &[String]) -> Result<Process> {
    Process::command(program)
        .args(flags)
        // Trades some memory for less garbage collection while it starts.
        .env("GOGC", "300")
        .quiet()
        .spawn()
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    let random = crate::net::crypto().secure_random;
    random
        .fill(&mut bytes)
        .map_err(|_| anyhow!("the system has no source of randomness"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
