//! The control plane, the store and the binaries that all runs share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;

use super::call::Call;
use super::gate::{Gates, Upstream};
use super::leaks::Kind;
use super::tap::Tap;
use super::{Program, Scenario, xml_values};
use crate::kubeconfig::Access;
use crate::proxy::lock;
use crate::{
    ControlPlane, Launch, ObjectStore, Process, S3Key, Scratch, StoreKind, scan, workspace_root,
};

/// Starts a program behind its gates, as often as it is called.
pub(super) type Launcher = Box<dyn Fn() -> Launch>;

/// A control plane with the shipped CRDs and RBAC, and a store.
pub struct Stage {
    pub(super) cluster: ControlPlane,
    store: ObjectStore,
    administrator: Upstream,
    /// Adds no credentials, so that each program's own count.
    anonymous: Upstream,
    accounts: BTreeMap<Program, Access>,
    runs: AtomicUsize,
    /// Stands for the system's certificates, which are slow to load.
    pub(super) roots: PathBuf,
    /// Holds copies of the binaries, which a build meanwhile cannot swap.
    folder: Scratch,
}

impl Stage {
    /// Starts one for these scenarios. It takes their programs from `binaries`, or else builds them.
    pub async fn start(
        scenarios: &[Arc<Scenario>],
        binaries: Option<&Path>,
        store: StoreKind,
    ) -> Result<Self> {
        let programs = scenarios.iter().flat_map(|it| it.programs.keys().copied());
        let programs = std::collections::BTreeSet::from_iter(programs);
        let folder = Scratch::new()?;
        for name in programs.iter().map(|program| program.name()) {
            let binary = match binaries {
                Some(binaries) => binaries.join(name),
                None => crate::binary(name)?,
            };
            std::fs::copy(&binary, folder.path().join(name))
                .with_context(|| format!("could not copy {}", binary.display()))?;
        }
        let (cluster, store) = tokio::try_join!(ControlPlane::start(), ObjectStore::of(store))?;
        let deploy = workspace_root().join("deploy");
        cluster.apply_path(deploy.join("cosi-crds")).await?;
        cluster
            .apply_path(deploy.join("audit-manager/open-reports"))
            .await?;
        let mut accounts = BTreeMap::new();
        for program in programs {
            let Some(namespace) = program.namespace() else {
                continue;
            };
            match program {
                Program::ScanOperator => {
                    scan::install(&cluster, store.admin()).await?;
                    scan::install_options(&cluster).await?;
                }
                _ => cluster.apply_path(deploy.join(program.name())).await?,
            }
            let kubeconfig = cluster.service_account_kubeconfig(namespace, program.name());
            accounts.insert(program, Access::read(&kubeconfig.await?)?);
        }
        let access = Access::read(cluster.kubeconfig())?;
        let mut anonymous = access.client_config()?;
        anonymous.auth_info.token = None;
        Ok(Self {
            administrator: Upstream::Api(cluster.client()),
            anonymous: Upstream::Api(anonymous.try_into()?),
            roots: folder.write("roots/ca.pem", access.certificate_pem)?,
            cluster,
            store,
            accounts,
            runs: AtomicUsize::new(0),
            folder,
        })
    }

    pub(super) fn name_run(&self) -> String {
        format!("run{:05}", self.runs.fetch_add(1, Ordering::Relaxed))
    }

    /// Opens the gates that `program` needs in the run named `run`.
    pub(super) async fn launcher(
        &self,
        program: Program,
        run: &str,
        tap: &Arc<Tap>,
        gates: &mut Gates,
    ) -> Result<Launcher> {
        let (binary, key) = (
            self.folder.path().join(program.name()),
            self.store().clone(),
        );
        let (run, socket) = (
            run.to_owned(),
            self.folder.path().join(format!("{run}.sock")),
        );
        let store = Upstream::Store(key.port());
        lock(&tap.leaks).issue(Kind::Credential, &key.secret);
        let Some(account) = self.accounts.get(&program) else {
            let mut key = key.via(gates.open(tap, program, store).await?.port());
            if key.kind() == StoreKind::Garage {
                lock(&tap.leaks).issue(Kind::Credential, &key.admin_token);
                let admin_api = Upstream::Store(key.admin_port);
                key.admin_port = gates.open(tap, program, admin_api).await?.port();
            }
            return Ok(Box::new(move || {
                key.configure(Process::command(&binary))
                    // The probe's writes belong to no step.
                    .env("FLOTILLA_TRUSTED_TENANTS", "true")
                    .flag("--name", &run)
                    .flag("--endpoint", format!("unix://{}", socket.display()))
            }));
        };
        lock(&tap.leaks).issue(Kind::Credential, &account.token);
        let api = gates.open(tap, program, self.anonymous.clone()).await?;
        let gated = Access {
            server: format!("http://{api}"),
            ..account.clone()
        };
        let kubeconfig: PathBuf =
            (self.folder).write(format!("{run}-{program}"), gated.to_kubeconfig())?;
        if program == Program::ScanOperator {
            let store = gates.open(tap, program, store).await?;
            return Ok(Box::new(move || {
                scan::operator(&binary, &kubeconfig, &key, store)
            }));
        }
        let mut flags = vec![
            "--health-probe-bind-address=0".to_owned(),
            "--metrics-bind-address=0".to_owned(),
        ];
        if program == Program::CosiSidecar {
            let driver = gates.open(tap, program, Upstream::Driver(socket)).await?;
            flags.push(format!("--driver-addr=tcp://{driver}"));
        }
        Ok(Box::new(move || {
            Process::command(&binary)
                .args(&flags)
                .env("KUBECONFIG", &kubeconfig)
                .env("TARGET_KUBECONFIG", "")
                .env("POD_NAME", &run)
        }))
    }

    /// Sends a call as the administrator, and returns the status and the body.
    pub(super) async fn send(&self, call: &Call) -> Result<(u16, Bytes)> {
        let (head, body) = self.administrator.send(call).await?.into_parts();
        Ok((head.status.as_u16(), body.collect().await?.to_bytes()))
    }

    /// Null if there is nothing at `path`.
    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        match self.send(&Call::by_administrator("GET", path, "")?).await? {
            (200, found) => Ok(serde_json::from_slice(&found)?),
            (404, _) => Ok(Value::Null),
            (status, _) => anyhow::bail!("GET {path} answers {status}"),
        }
    }

    pub(super) async fn review(&self, review: &Value) -> Result<Value> {
        let path = "/apis/authentication.k8s.io/v1/tokenreviews";
        let call = Call::by_administrator("POST", path, &review.to_string())?;
        let (status, review) = self.send(&call).await?;
        ensure!(status == 201, "a TokenReview answers {status}");
        Ok(serde_json::from_slice(&review)?)
    }

    pub(super) fn store(&self) -> &S3Key {
        self.store.admin()
    }

    /// The names of the objects that the store holds for the Scan of this UID.
    pub(super) async fn scan_files(&self, uid: &str) -> Result<Vec<String>> {
        let path = scan::object_path(&format!("?list-type=2&prefix=scan-{uid}%2F"));
        let (status, body) = self.store().request("GET", &path, "").await?;
        ensure!(status == 200, "GET {path} answers {status}: {body}");
        let keys = xml_values(&body, "Key").into_iter();
        let files = keys.filter_map(|key| Some(key.split_once('/')?.1.to_owned()));
        Ok(files.filter(|file| !file.is_empty()).collect())
    }
}
