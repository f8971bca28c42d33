//! Runs Jobs as local processes, for a cluster that has no node.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::{Job, PodFailurePolicy};
use k8s_openapi::api::core::v1::{Container, Pod, ServiceAccount};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::task::{JoinHandle, JoinSet};

use super::{LURKER_IMAGE, ending};
use crate::kubeconfig::Access;
use crate::{ControlPlane, Process, Scratch};

const RESULTS: &str = "/home/securecodebox";
const POLL: Duration = Duration::from_millis(100);

/// The local program and the leading arguments that stand for each image. Nothing else is ever run.
#[derive(Clone, Debug)]
pub struct Images(HashMap<String, (PathBuf, Vec<String>)>);

impl Images {
    /// The lurker, and the images of `examples/scan` but nmap. Builds their programs, and blocks.
    pub fn examples() -> Result<Self> {
        let steps = crate::example("scan-steps")?;
        let step = |name: &str| {
            (
                format!("localhost/flotilla/{name}:example"),
                (steps.clone(), vec![name.to_owned()]),
            )
        };
        Ok(
            Self(["probe", "parse", "triage", "report"].map(step).into())
                .with(LURKER_IMAGE, crate::binary("lurker")?),
        )
    }

    /// Adds an image.
    pub fn with(mut self, image: &str, program: impl Into<PathBuf>) -> Self {
        self.0
            .insert(image.to_owned(), (program.into(), Vec::new()));
        self
    }
}

/// Does the work of the Job controller and the kubelet in one namespace, until it is dropped.
///
/// Each Job gets one Pod object, and each of its containers a process with a token of the pod's
/// ServiceAccount. A temporary folder stands for the results volume. There is no isolation, and
/// there are no other volumes, init containers or second pods.
pub struct Runner(JoinHandle<()>);

impl Drop for Runner {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct Node {
    client: Client,
    access: Access,
    namespace: String,
    images: Images,
}

impl Runner {
    /// Starts on the current tokio runtime.
    pub fn start(cluster: &ControlPlane, namespace: &str, images: Images) -> Result<Self> {
        let access = Access::read(cluster.kubeconfig())?;
        let node = Arc::new(Node {
            client: cluster.client(),
            access,
            namespace: namespace.to_owned(),
            images,
        });
        Ok(Self(tokio::spawn(async move {
            let (mut tasks, mut started) = (JoinSet::new(), HashMap::new());
            loop {
                tokio::time::sleep(POLL).await;
                let Ok(jobs) = node.api::<Job>().list(&ListParams::default()).await else {
                    continue;
                };
                let (live, deleted): (Vec<_>, Vec<_>) = jobs
                    .into_iter()
                    .partition(|job| job.metadata.deletion_timestamp.is_none());
                for job in &live {
                    let (node, job) = (node.clone(), job.clone());
                    started.entry(job.uid()).or_insert_with(|| {
                        tasks.spawn(async move {
                            if let Err(error) = node.run(&job).await {
                                eprintln!("could not run Job {}: {error:#}", job.name_any());
                            }
                        })
                    });
                }
                started
                    .extract_if(|uid, _| !live.iter().any(|job| job.uid() == *uid))
                    .for_each(|(_, task)| task.abort());
                for job in deleted {
                    let _ = node
                        .api::<Pod>()
                        .delete(&job.name_any(), &DeleteParams::default())
                        .await;
                    let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
                    let _ = node
                        .api::<Job>()
                        .patch(&job.name_any(), &PatchParams::default(), &release)
                        .await;
                }
            }
        })))
    }
}

impl Node {
    fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn run(&self, job: &Job) -> Result<()> {
        let (name, spec) = (job.name_any(), job.spec.clone().unwrap_or_default());
        let pod_spec = spec.template.spec.unwrap_or_default();
        let mut metadata = spec.template.metadata.unwrap_or_default();
        metadata.name = Some(name.clone());
        metadata.owner_references = Some(Vec::from_iter(job.controller_owner_ref(&())));
        let pod = Pod {
            metadata,
            spec: Some(pod_spec.clone()),
            status: None,
        };
        // No garbage collector removes the pod of a Job that had this name before a retry.
        let _ = self
            .api::<Pod>()
            .delete(&name, &DeleteParams::default())
            .await;
        self.api().create(&PostParams::default(), &pod).await?;

        let folder = Scratch::new()?;
        let account = pod_spec.service_account_name.unwrap_or_default();
        let token = self
            .api::<ServiceAccount>()
            .create_token_request(&account, &PostParams::default(), &Default::default())
            .await?;
        folder.write(
            "token",
            json!(token)["status"]["token"]
                .as_str()
                .context("no token")?,
        )?;
        folder.write("ca.crt", &self.access.certificate_pem)?;
        let start = |container: &Container| self.start(container, &name, folder.path());
        let mut processes = pod_spec
            .containers
            .iter()
            .map(start)
            .collect::<Result<Vec<_>>>()?;

        let restarts = pod_spec.restart_policy.as_deref() == Some("OnFailure");
        let mut restarts_left = if restarts {
            spec.backoff_limit.unwrap_or(6)
        } else {
            0
        };
        let (mut reported, mut last_states) = (Value::Null, vec![json!({}); processes.len()]);
        let codes = loop {
            let (mut statuses, mut codes) = (Vec::new(), Vec::new());
            for ((container, process), last_state) in
                pod_spec.containers.iter().zip(&processes).zip(&last_states)
            {
                let exit = process
                    .as_ref()
                    .map(Process::exit_status)
                    .transpose()?
                    .flatten();
                let code = exit.map(|exit| exit.code().unwrap_or(137));
                let state = match (process, code) {
                    (None, _) => json!({"waiting": {"reason": "ErrImageNeverPull"}}),
                    (_, None) => json!({"running": {}}),
                    (_, code) => {
                        let message = std::fs::read_to_string(
                            folder.path().join(format!("{}.log", container.name)),
                        )
                        .ok();
                        json!({"terminated": {"exitCode": code, "message": message}})
                    }
                };
                statuses
                    .push(json!({"name": container.name, "state": state, "lastState": last_state}));
                codes.push(code);
            }
            let failure = codes
                .iter()
                .position(|code| code.is_some_and(|code| code != 0));
            let is_over = match failure {
                Some(_) if restarts => restarts_left == 0,
                _ => codes.iter().all(Option::is_some),
            };
            let phase = if !is_over {
                "Running"
            } else if failure.is_some() {
                "Failed"
            } else {
                "Succeeded"
            };
            let status = json!({"status": {"phase": phase, "containerStatuses": statuses}});
            if status != reported {
                self.api::<Pod>()
                    .patch_status(&name, &PatchParams::default(), &Patch::Merge(&status))
                    .await?;
                reported = status;
            }
            if is_over {
                break codes;
            }
            if let Some(index) = failure.filter(|_| restarts) {
                // As the kubelet's backoff does, this leaves the failure in sight for a while.
                tokio::time::sleep(Duration::from_secs(2)).await;
                restarts_left -= 1;
                last_states[index] = statuses[index]["state"].clone();
                processes[index] = start(&pod_spec.containers[index])?;
            }
            tokio::time::sleep(POLL / 2).await;
        };
        let names = pod_spec.containers.iter().map(|it| it.name.as_str());
        let failures = Vec::from_iter(
            names
                .zip(codes.into_iter().flatten())
                .filter(|it| it.1 != 0),
        );
        let pod = format!("{}/{name}", self.namespace);
        let end = Patch::Merge(end_of(&pod, &failures, spec.pod_failure_policy));
        self.api::<Job>()
            .patch_status(&name, &PatchParams::default(), &end)
            .await?;
        Ok(())
    }

    /// `None` if no program stands for its image.
    fn start(&self, container: &Container, pod: &str, folder: &Path) -> Result<Option<Process>> {
        let Some((program, entry)) = container
            .image
            .as_ref()
            .and_then(|image| self.images.0.get(image))
        else {
            return Ok(None);
        };
        let leading = container
            .command
            .as_ref()
            .and_then(|command| command.get(1..))
            .unwrap_or(entry);
        let words = leading.iter().chain(container.args.iter().flatten());
        let mut launch = Process::command(program)
            .args(words.map(|word| word.replace(RESULTS, &folder.to_string_lossy())))
            .current_dir(folder)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env(
                "KUBERNETES_SERVICE_PORT",
                self.access.server.rsplit(':').next().unwrap_or_default(),
            )
            .env("LURKER_ACCOUNT_DIR", folder)
            .env(
                "LURKER_TERMINATION_LOG",
                folder.join(format!("{}.log", container.name)),
            );
        for variable in container.env.iter().flatten() {
            let field = variable
                .value_from
                .as_ref()
                .and_then(|from| from.field_ref.as_ref());
            let value = match field.map(|field| field.field_path.as_str()) {
                Some("metadata.name") => pod,
                Some("metadata.namespace") => &self.namespace,
                _ => variable.value.as_deref().unwrap_or_default(),
            };
            launch = launch.env(&variable.name, value);
        }
        launch.quiet().spawn().map(Some)
    }
}

/// The status patch that ends a Job whose pod has these failed containers and exit codes.
fn end_of(pod: &str, failures: &[(&str, i32)], policy: Option<PodFailurePolicy>) -> Value {
    let mut rules = policy.unwrap_or_default().rules.into_iter().enumerate();
    let matched = rules.find_map(|(index, rule)| {
        let wanted = rule.on_exit_codes?;
        let failure = failures.iter().find(|(container, code)| {
            wanted
                .container_name
                .as_ref()
                .is_none_or(|it| it == container)
                && wanted.values.contains(code) == (wanted.operator == "In")
        })?;
        Some((index, rule.action, failure))
    });
    let Some((index, _, (container, code))) = matched.filter(|it| it.1 == "FailJob") else {
        return ending((!failures.is_empty()).then_some("BackoffLimitExceeded"));
    };
    let mut end = ending(Some("PodFailurePolicy"));
    for condition in end["status"]["conditions"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        // These are the Job controller's words.
        condition["message"] = json!(format!(
            "Container {container} for pod {pod} failed with exit code {code} matching FailJob rule at index {index}"
        ));
    }
    end
}
