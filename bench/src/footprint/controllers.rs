//! Every controller on one empty cluster, under its shipped RBAC and with its image's CA roots.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use testbed::{ControlPlane, Launch, ObjectStore, Process, Scratch, scan};
use xtask::audit::Installation;
use xtask::{cosi, images, token};

pub const NAMES: [&str; 5] = [
    "audit-manager",
    "token-requestor",
    "scan-operator",
    "cosi-sidecar",
    "cosi-controller",
];

pub struct Controllers {
    /// The images' build context.
    files: PathBuf,
    driver_address: String,
    _driver: Process,
    cluster: ControlPlane,
    audit_kubeconfig: PathBuf,
    token_kubeconfig: PathBuf,
    scan_kubeconfig: PathBuf,
    store: ObjectStore,
    _folder: Scratch,
}

impl Controllers {
    pub async fn install(files: &Path) -> Result<Self> {
        let (cluster, store) = tokio::try_join!(ControlPlane::start(), ObjectStore::start())?;
        cosi::install(&cluster).await?;
        let folder = Scratch::new()?;
        let driver_address = format!("unix://{}/cosi.sock", folder.path().display());
        let driver = store
            .admin()
            .configure(Process::command(files.join("cosi-driver")))
            .env("COSI_ENDPOINT", &driver_address)
            .quiet()
            .spawn()?;
        driver.wait_for_log("listening").await?;
        let audit_manager = files.join("audit-manager");
        Ok(Self {
            audit_kubeconfig: Installation::new(&cluster, &audit_manager, None)
                .await?
                .kubeconfig,
            token_kubeconfig: token::install(&cluster).await?,
            scan_kubeconfig: scan::install(&cluster, store.admin()).await?,
            files: files.to_owned(),
            driver_address,
            _driver: driver,
            cluster,
            store,
            _folder: folder,
        })
    }

    pub async fn command(&self, name: &str) -> Result<Launch> {
        let (cluster, program) = (&self.cluster, self.files.join(name));
        let command = match name {
            "audit-manager" => Process::command(program).env("KUBECONFIG", &self.audit_kubeconfig),
            "token-requestor" => token::command(&program, &self.token_kubeconfig),
            "scan-operator" => {
                let key = self.store.admin();
                scan::operator(
                    &program,
                    &self.scan_kubeconfig,
                    key,
                    (Ipv4Addr::LOCALHOST, key.port()).into(),
                )
            }
            "cosi-sidecar" | "cosi-controller" => cosi::command_as(cluster, name, &program)
                .await?
                .env("COSI_ENDPOINT", &self.driver_address),
            _ => bail!("{name} is no controller"),
        };
        Ok(command
            .env("SSL_CERT_FILE", self.files.join(images::ROOTS))
            .env("SSL_CERT_DIR", "")
            .quiet())
    }
}
