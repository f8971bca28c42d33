//! The commands' reads of the cluster.

use anyhow::{Result, anyhow, ensure};
use ctrl_common::{Cluster, ClusterArgs, Failure, Key};
use flotilla_text::{names::is_namespace, one_line};
use kube::{ResourceExt, api::ListParams, core::DeserializeGuard};

use super::warn;
use crate::{
    accepted::Acceptance,
    api::{AcceptedFinding, Scan, ScheduledScan},
};

#[derive(clap::Args)]
pub struct NamespaceOptions {
    /// The namespace of the Scans [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub struct Namespace {
    pub name: String,
    pub cluster: Cluster,
}

impl Namespace {
    pub fn connect(options: &NamespaceOptions) -> Result<Self> {
        let client = options.cluster.client(env!("CARGO_PKG_NAME"))?;
        let name = options.namespace.as_deref();
        let name = name.unwrap_or(client.default_namespace()).to_owned();
        ensure!(
            is_namespace(&name),
            "{:?} is not the name of a namespace",
            one_line(&name, 100)
        );
        let cluster = Cluster::new(client);
        Ok(Self { name, cluster })
    }

    pub async fn scan(&self, name: &str) -> Result<Option<Scan>, Failure> {
        self.cluster.get(&Key::new(&self.name, name)).await
    }

    /// A Scan that does not fit its type has only its metadata here, so it counts as unfinished.
    pub async fn scans(&self) -> Result<Vec<Scan>, Failure> {
        let mut scans = Vec::new();
        let keep = |listed: DeserializeGuard<Scan>| {
            let mut scan = listed.0.unwrap_or_else(|invalid| Scan {
                metadata: invalid.metadata,
                spec: Default::default(),
                status: None,
            });
            scan.metadata.managed_fields = None;
            scans.push(scan);
        };
        let listed = self
            .cluster
            .for_each(Some(&self.name), ListParams::default(), keep);
        listed.await?;
        Ok(scans)
    }

    pub async fn schedules(&self) -> Result<Vec<ScheduledScan>> {
        let listed = self.cluster.list(&self.name, |_| true).await;
        listed.map_err(|failure| anyhow!("{failure}"))
    }

    /// The valid AcceptedFindings. Without them a gate is only stricter, so a refusal is no error.
    pub async fn acceptances(&self) -> Result<Vec<Acceptance>> {
        let listed = match self
            .cluster
            .list::<AcceptedFinding>(&self.name, |_| true)
            .await
        {
            Ok(listed) => listed,
            Err(failure) if failure.code() == Some(404) => Vec::new(),
            Err(failure) if failure.code() == Some(403) => {
                warn(&format!("no finding counts as accepted: {failure}"));
                Vec::new()
            }
            Err(failure) => return Err(anyhow!("{failure}")),
        };
        let read = |object: &AcceptedFinding| {
            let name = object.name_any();
            Acceptance::read(object)
                .inspect_err(|it| warn(&format!("AcceptedFinding {name} accepts nothing: {it}")))
                .inspect(|valid| {
                    for hash in valid.without_number() {
                        warn(&format!("AcceptedFinding {name}: the fingerprint {hash} lacks its number, as in {hash}-1"));
                    }
                })
                .ok()
        };
        Ok(listed.iter().filter_map(read).collect())
    }
}
