//! The chart's release, and its pods.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Scratch, eventually, helm};

use super::site::Site;
use super::{cosi, scan};
use crate::audit::{items, text};

pub const NAMESPACE: &str = "flotilla-system";
pub const DEPLOYMENTS: [&str; 5] = [
    "audit-manager",
    "token-requestor",
    "cosi-controller",
    "cosi-sidecar",
    "scan-operator",
];
const NAME: &str = "flotilla";

pub struct Release<'a> {
    pub site: &'a Site,
    pub values: Value,
}

impl<'a> Release<'a> {
    pub async fn install(site: &'a Site) -> Result<Self> {
        site.restricted_namespace(NAMESPACE).await?;
        let values = json!({
            "auditManager": {"args": ["--audit-interval=10"]},
            "tokenRequestor": {"replicas": 1},
            "cosiSidecar": {"drivers": {"default": cosi::driver_in_pod(site).await?}},
            "scanOperator": scan::values(site).await?,
        });
        let release = Self { site, values };
        tokio::try_join!(release.apply("install"), scan::create_bucket(site))?;
        for deployment in DEPLOYMENTS {
            release.settled(deployment, 1).await?;
        }
        Ok(release)
    }

    /// Applies a change of [`Self::values`].
    pub async fn upgrade(&self) -> Result<()> {
        self.apply("upgrade").await
    }

    pub async fn uninstall(self) -> Result<()> {
        self.helm(&["uninstall", NAME]).await
    }

    /// Waits until a Deployment has this many pods, all of them current and ready. Returns them.
    pub async fn settled(&self, name: &str, replicas: usize) -> Result<Vec<Value>> {
        eventually(&format!("{name} has {replicas} ready pods"), async || {
            let (deployment, pods) = self.deployment(name).await?;
            let status = &deployment["status"];
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            ensure!(
                status["observedGeneration"] == deployment["metadata"]["generation"]
                    && counts.iter().all(|count| status[count] == replicas)
                    && pods.len() == replicas,
                "it has {} pods and the status {status}",
                pods.len()
            );
            Ok(pods)
        })
        .await
    }

    /// What would differ had a Deployment other than `except` been changed, rolled or restarted.
    pub async fn state_of_others(&self, except: &str) -> Result<BTreeSet<String>> {
        let mut state = BTreeSet::new();
        for name in DEPLOYMENTS.into_iter().filter(|name| *name != except) {
            let (deployment, pods) = self.deployment(name).await?;
            state.insert(format!(
                "{name} generation {}",
                deployment["metadata"]["generation"]
            ));
            for pod in pods {
                for container in items(&pod["status"]["containerStatuses"]) {
                    let name = text(&pod["metadata"]["name"]);
                    state.insert(format!(
                        "{name} {} {}",
                        container["containerID"], container["state"]
                    ));
                }
            }
        }
        Ok(state)
    }

    pub async fn ensure_others_untouched(
        &self,
        except: &str,
        before: &BTreeSet<String>,
    ) -> Result<()> {
        let after = self.state_of_others(except).await?;
        let changes = Vec::from_iter(before.symmetric_difference(&after));
        ensure!(
            changes.is_empty(),
            "other controllers changed: {changes:#?}"
        );
        Ok(())
    }

    async fn deployment(&self, name: &str) -> Result<(Value, Vec<Value>)> {
        let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}");
        let selector = format!("app.kubernetes.io/name={name}");
        tokio::try_join!(
            self.site.cluster().get(&path),
            self.site.pods(NAMESPACE, &selector)
        )
    }

    async fn apply(&self, verb: &str) -> Result<()> {
        let folder = Scratch::new()?;
        let values = folder.write("values.json", self.values.to_string())?;
        let values = format!("--values={}", values.display());
        self.helm(&[verb, NAME, "deploy/chart", &values]).await
    }

    async fn helm(&self, arguments: &[&str]) -> Result<()> {
        let arguments = [arguments, &["--namespace", NAMESPACE]].concat();
        let kubeconfig = self.site.cluster().kubeconfig();
        helm::run(Some(kubeconfig), &arguments).await.map(drop)
    }
}
