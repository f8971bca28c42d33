//! Every controller on one empty cluster, under its shipped RBAC and with its image's CA roots.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use testbed::{ControlPlane, Launch, ObjectStore, Process, Scratch, scan};

use crate::audit::Installation;
use crate::{cosi, images, token};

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
        Ok(Self {
            files: files.to_owned(),
            driver_address,
            _driver: driver,
            cluster,
            store,
            _folder: folder,
        })
    }

    /// Installs what the controller needs, and returns how to start it.
    pub async fn command(&self, name: &str) -> Result<Launch> {
        let (cluster, program) = (&self.cluster, self.files.join(name));
        let command = match name {
            "audit-manager" => Installation::new(cluster, &program, None).await?.command(),
            "token-requestor" => token::command(&program, &token::install(cluster).await?),
            "scan-operator" => {
                let key = self.store.admin();
                let kubeconfig = scan::install(cluster, key).await?;
                scan::operator(
                    &program,
                    &kubeconfig,
                    key,
                    (Ipv4Addr::LOCALHOST, key.port()).into(),
                )
                .quiet()
            }
            "cosi-sidecar" | "cosi-controller" => cosi::command_as(cluster, name, &program)
                .await?
                .env("COSI_ENDPOINT", &self.driver_address),
            _ => bail!("{name} is no controller"),
        };
        Ok(command
            .env("SSL_CERT_FILE", self.files.join(images::ROOTS))
            .env("SSL_CERT_DIR", ""))
    }
}
