//! audit-manager on a control plane, as `deploy/` ships it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use testbed::{ControlPlane, Launch, Process, eventually, workspace_root};

use super::{Findings, Search, create_objects, first_audit, items, text};

/// The namespace that the shipped manifests install into.
pub const NAMESPACE: &str = "gatekeeper-system";
/// The controller's ServiceAccount.
pub const ACCOUNT: &str = "audit-manager";

/// audit-manager on a control plane, under its shipped roles.
pub struct Installation<'a> {
    cluster: &'a ControlPlane,
    program: &'a Path,
    /// A kubeconfig of the ServiceAccount.
    pub kubeconfig: PathBuf,
}

impl<'a> Installation<'a> {
    /// Applies the shipped roles, and the CRDs at `crds` or else the shipped ones.
    pub async fn new(
        cluster: &'a ControlPlane,
        program: &'a Path,
        crds: Option<&Path>,
    ) -> Result<Self> {
        let deploy = workspace_root().join("deploy/audit-manager");
        cluster.apply_path(deploy.join("rbac.yaml")).await?;
        cluster
            .apply_path(crds.unwrap_or(&deploy.join("crds.yaml")))
            .await?;
        let kubeconfig = cluster
            .service_account_kubeconfig(NAMESPACE, ACCOUNT)
            .await?;
        Ok(Self {
            cluster,
            program,
            kubeconfig,
        })
    }

    /// The controller, as its ServiceAccount.
    pub fn command(&self) -> Launch {
        Process::command(self.program)
            .env("KUBECONFIG", &self.kubeconfig)
            .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
            .patience(Duration::from_secs(1800))
            .quiet()
    }

    /// The controller, set to start its first pass at once, with no interval due after it.
    pub fn one_audit(&self) -> Launch {
        self.command()
            .args(["--leader-elect=false", "--audit-interval=86400"])
    }

    /// Creates policies, and audits nothing.
    pub async fn install_policies(&self, templates: &[Value], constraints: &[Value]) -> Result<()> {
        let controller = self
            .command()
            .args(["--leader-elect=false", "--audit-interval=0"])
            .spawn()?;
        self.create_policies(&controller, templates, constraints)
            .await
    }

    /// Creates policies, with `controller` making the CRDs of the constraints.
    pub async fn create_policies(
        &self,
        controller: &Process,
        templates: &[Value],
        constraints: &[Value],
    ) -> Result<()> {
        let create = async {
            create_objects(self.cluster, templates).await?;
            for template in templates {
                self.await_template(template).await?;
            }
            for constraint in constraints {
                let path = self.cluster.collection_path(constraint).await?;
                eventually(&format!("{path} is served"), async || {
                    self.cluster.get(&path).await
                })
                .await?;
                self.cluster.post(&path, constraint).await?;
            }
            Ok(())
        };
        while_running(controller, create).await
    }

    /// Waits for the controller's verdict on a template, and fails if that is a refusal.
    async fn await_template(&self, template: &Value) -> Result<()> {
        let name = text(&template["metadata"]["name"]);
        let path = format!("{}/{name}", self.cluster.collection_path(template).await?);
        eventually(&format!("template {name} is loaded"), async || {
            let status = self.cluster.get(&path).await?["status"].take();
            if let Some(error) = items(&status["byPod"][0]["errors"]).first() {
                return Ok(Err(anyhow!(
                    "template {name} was refused: {}",
                    text(&error["message"])
                )));
            }
            ensure!(status["created"] == true, "its status is {status}");
            Ok(Ok(()))
        })
        .await?
    }

    /// Waits for every constraint to have a status (from the audit `id` or later, if given), and returns
    /// them as stored. Fails if that audit was incomplete.
    pub async fn await_statuses(
        &self,
        controller: &Process,
        constraints: &[Value],
        id: Option<&str>,
    ) -> Result<Vec<Value>> {
        let read = async {
            let mut audited = Vec::new();
            for constraint in constraints {
                let name = text(&constraint["metadata"]["name"]);
                let path = format!("{}/{name}", self.cluster.collection_path(constraint).await?);
                let stored = eventually(&format!("{path} is audited"), async || {
                    let stored = self.cluster.get(&path).await?;
                    let status = &stored["status"];
                    let stamp = status["auditTimestamp"].as_str();
                    let current = stamp.is_some() && stamp >= id;
                    // Without an ID, a later audit may still complete what an early one missed.
                    let settled = id.is_some() || status["coverage"]["complete"] == true;
                    ensure!(
                        current && settled,
                        "its status is {:.600}",
                        status.to_string()
                    );
                    Ok(stored)
                })
                .await?;
                let coverage = &stored["status"]["coverage"];
                ensure!(
                    coverage["complete"] == true,
                    "{path} was not fully audited: {coverage}"
                );
                audited.push(stored);
            }
            Ok(audited)
        };
        while_running(controller, read).await
    }

    /// Starts a fresh controller, and returns it with what its first pass logged, once the statuses
    /// bear that out.
    pub async fn findings(
        &self,
        controller: Launch,
        constraints: &[Value],
    ) -> Result<(Process, Findings)> {
        let (controller, audit) = first_audit(controller, Search::End).await?;
        let stored = self
            .await_statuses(&controller, constraints, Some(&audit.id))
            .await?;

        let findings = audit.findings(&controller);
        let mut logged = BTreeMap::<&str, u64>::new();
        for [kind, ..] in findings.iter() {
            *logged.entry(kind).or_default() += 1;
        }
        for constraint in &stored {
            let (kind, total) = (
                text(&constraint["kind"]),
                &constraint["status"]["totalViolations"],
            );
            let logged = logged.get(kind).copied().unwrap_or(0);
            ensure!(
                *total == logged,
                "{kind} has totalViolations {total}, but {logged} in the log"
            );
        }
        Ok((controller, findings))
    }
}

/// Runs `work`, but fails as soon as `controller` has exited. Errors come with its log.
async fn while_running<T>(
    controller: &Process,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let exit = async {
        loop {
            controller.ensure_running()?;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        outcome = work => outcome.map_err(|error| anyhow!("{error:#}\n{}", controller.tail())),
        failure = exit => failure,
    }
}
