//! Builds the scan, parse and hook Jobs, in the shape that upstream's images and tools expect.

use k8s_openapi::api::{
    batch::v1::{Job, JobSpec, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule},
    core::v1::{
        ConfigMapVolumeSource, Container, EnvVar, EnvVarSource, ObjectFieldSelector, PodSpec,
        ResourceRequirements, SecurityContext, Volume, VolumeMount,
    },
};
use kube::{ResourceExt, api::ObjectMeta};

use super::{
    LURKER, NO_RESULT, Step, accounts, label_value,
    security::{harden, locked_down, runtime_default},
};
use crate::{
    api::{self, *},
    config::Config,
    settings::Settings,
    store,
};

const RESULTS_VOLUME: &str = "scan-results";
const RESULTS_PATH: &str = "/home/securecodebox/";
const CA_VOLUME: &str = "ca-certificate";
const ISTIO_INJECT: &str = "sidecar.istio.io/inject";

/// An error is the reason for which the Scan ends. A Job has no name or attempt yet.
pub struct Builder<'a> {
    pub scan: &'a Scan,
    pub settings: &'a Settings,
    pub config: &'a Config,
}

/// Where a type's scanner leaves its result.
pub struct ResultFile<'a> {
    pub format: &'a str,
    pub path: &'a str,
    pub name: &'a str,
}

impl<'a> ResultFile<'a> {
    pub fn of(kind: &'a Definition<ScanTypeSpec>) -> Result<Self, String> {
        let missing = |field| {
            format!(
                "scan type {} has no spec.extractResults.{field}",
                kind.name()
            )
        };
        let extract = kind.spec.extract_results.as_ref();
        let format = extract
            .and_then(|it| it.format.as_deref())
            .filter(|it| !it.is_empty());
        let path = extract
            .and_then(|it| it.location.as_deref())
            .unwrap_or_default();
        Ok(Self {
            format: format.ok_or_else(|| missing("type"))?,
            path,
            name: store::file_name(path).ok_or_else(|| missing("location"))?,
        })
    }
}

impl Builder<'_> {
    /// `scan` is the Scan's spec as the guard has passed it.
    pub fn scan_job(
        &self,
        scan: &ScanSpec,
        kind: &Definition<ScanTypeSpec>,
        upload_url: &str,
    ) -> Result<Job, String> {
        let result = ResultFile::of(kind)?;
        let mut spec = kind
            .spec
            .job_template
            .clone()
            .and_then(|it| it.spec)
            .unwrap_or_default();
        let pod = spec.template.spec.get_or_insert_default();
        let Some(scanner) = pod.containers.first_mut() else {
            return Err(format!(
                "scan type {} has no container in spec.jobTemplate",
                kind.name()
            ));
        };
        append(&mut scanner.command, scan.parameters.clone());
        scanner.args = None;
        append(&mut scanner.env, all(&scan.env));
        append(
            &mut scanner.volume_mounts,
            [mount(RESULTS_VOLUME, RESULTS_PATH)],
        );
        append(&mut scanner.volume_mounts, all(&scan.volume_mounts));
        if let Some(resources) = scan.resources.as_ref().filter(|it| has_amounts(it)) {
            scanner.resources = Some(resources.clone());
        }
        let lurker = self.lurker(kind, &scanner.name, result.path, upload_url)?;

        let results = Volume {
            name: RESULTS_VOLUME.into(),
            empty_dir: Some(Default::default()),
            ..Default::default()
        };
        append(
            &mut pod.volumes,
            [results]
                .into_iter()
                .chain(self.ca_volume())
                .chain(all(&scan.volumes)),
        );
        append(&mut pod.init_containers, all(&scan.init_containers));
        pod.service_account_name = Some(own_account(pod).unwrap_or(accounts::LURKER.name).into());
        if self.settings.flags.harden_scanners {
            harden(pod);
        }
        pod.containers.push(lurker);

        // Scanning again would not make the file appear. The server allows the rule only on these terms.
        if pod.restart_policy.as_deref() == Some("Never")
            && spec
                .pod_replacement_policy
                .as_deref()
                .is_none_or(|policy| policy == "Failed")
        {
            spec.pod_failure_policy
                .get_or_insert_default()
                .rules
                .push(PodFailurePolicyRule {
                    action: "FailJob".into(),
                    on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
                        container_name: Some(LURKER.into()),
                        operator: "In".into(),
                        values: vec![NO_RESULT],
                    }),
                    on_pod_conditions: None,
                });
        }
        let mut job = self.job(spec, &kind.metadata, &[(label::JOB_TYPE, "scanner")])?;
        job.annotations_mut().extend([
            (annotation::UPLOAD_URL.into(), upload_url.into()),
            (annotation::SCAN_TYPE.into(), scan.scan_type.clone()),
        ]);
        Ok(job)
    }

    pub fn parse_job(
        &self,
        parser: &Definition<ParseDefinitionSpec>,
        urls: Vec<String>,
    ) -> Result<Job, String> {
        let mut spec = self.workload("parser", &parser.spec.workload, urls, usize::MAX);
        let pod = spec.template.spec.get_or_insert_default();
        pod.service_account_name = Some(accounts::PARSER.name.into());
        pod.automount_service_account_token = Some(true);
        self.job(spec, &parser.metadata, &[(label::JOB_TYPE, "parser")])
    }

    pub fn hook_job(
        &self,
        hook: &Definition<HookSpec>,
        planned: &HookStatus,
        urls: Vec<String>,
    ) -> Result<Job, String> {
        let mut spec = self.workload("hook", &hook.spec.workload, urls, 0);
        let account = hook_account(&hook.spec).unwrap_or(accounts::HOOK.name);
        spec.template
            .spec
            .get_or_insert_default()
            .service_account_name = Some(account.into());
        let job_type = if planned.kind == READ_AND_WRITE {
            "read-and-write-hook"
        } else {
            "read-only-hook"
        };
        let name = label_value(&planned.hook_name);
        let mut labels = vec![(label::JOB_TYPE, job_type), (label::HOOK_NAME, &name)];
        if matches!(Step::of(planned), Step::FailureHook(_)) {
            labels.push((label::ON_FAILURE, "true"));
        }
        self.job(spec, &hook.metadata, &labels)
    }

    /// The CA's volume and mount go in at `ca_position`, or last.
    fn workload(
        &self,
        name: &str,
        workload: &Workload,
        args: Vec<String>,
        ca_position: usize,
    ) -> JobSpec {
        fn with<T: Clone>(
            list: &Option<Vec<T>>,
            position: usize,
            item: Option<T>,
        ) -> Option<Vec<T>> {
            let mut list = all(list);
            let position = position.min(list.len());
            list.splice(position..position, item);
            Some(list)
        }
        let mut env = vec![
            field("NAMESPACE", "metadata.namespace"),
            variable("SCAN_NAME", &self.scan.name_any()),
        ];
        env.extend(all(&workload.env));
        env.extend(
            self.ca_mount()
                .map(|ca| variable("NODE_EXTRA_CA_CERTS", &ca.mount_path)),
        );
        let resources = Some(workload.resources.clone()).filter(has_amounts);
        let container = Container {
            name: name.into(),
            image: workload.image.clone(),
            image_pull_policy: workload.image_pull_policy.clone(),
            args: Some(args),
            env: Some(env),
            volume_mounts: with(&workload.volume_mounts, ca_position, self.ca_mount()),
            resources: Some(resources.unwrap_or_else(Workload::default_resources)),
            security_context: Some(locked_down(runtime_default())),
            ..Default::default()
        };
        let mut spec = JobSpec {
            backoff_limit: Some(3),
            ttl_seconds_after_finished: workload.ttl_seconds_after_finished,
            ..Default::default()
        };
        spec.template.spec = Some(PodSpec {
            restart_policy: Some("Never".into()),
            containers: vec![container],
            volumes: with(&workload.volumes, ca_position, self.ca_volume()),
            image_pull_secrets: workload.image_pull_secrets.clone(),
            node_selector: workload.node_selector.clone(),
            affinity: workload.affinity.clone(),
            tolerations: workload.tolerations.clone(),
            ..Default::default()
        });
        spec
    }

    fn lurker(
        &self,
        kind: &Definition<ScanTypeSpec>,
        scanner: &str,
        file: &str,
        url: &str,
    ) -> Result<Container, String> {
        // Upstream's lurker dies on a flag that it does not know, so what is new goes here.
        let mut env = vec![
            field("NAMESPACE", "metadata.namespace"),
            field("POD_NAME", "metadata.name"),
        ];
        match setting(&kind.metadata, annotation::MISSING_RESULT) {
            None | Some("fail") => {}
            Some("empty") => env.push(variable("LURKER_MISSING_RESULT", "empty")),
            Some(_) => {
                return Err(format!(
                    "scan type {}: {} must be fail or empty",
                    kind.name(),
                    annotation::MISSING_RESULT
                ));
            }
        }
        let results = VolumeMount {
            read_only: Some(true),
            ..mount(RESULTS_VOLUME, RESULTS_PATH)
        };
        let configured = &self.config.lurker;
        let resources = configured.resources.clone();
        Ok(Container {
            name: LURKER.into(),
            image: Some(self.settings.lurker_image.clone()),
            image_pull_policy: Some(self.settings.lurker_pull_policy.clone()),
            args: Some(
                ["--container", scanner, "--file", file, "--url", url]
                    .map(str::to_owned)
                    .into(),
            ),
            env: Some(env),
            resources: Some(
                resources.unwrap_or_else(|| api::resources(["20m", "20Mi"], ["100m", "100Mi"])),
            ),
            volume_mounts: Some([results].into_iter().chain(self.ca_mount()).collect()),
            security_context: Some(SecurityContext {
                run_as_user: configured.run_as_user.map(|user| user.get().into()),
                ..locked_down(self.settings.lurker_seccomp.clone())
            }),
            ..Default::default()
        })
    }

    /// What all three kinds share: scheduling, labels, annotations and the owner.
    fn job(
        &self,
        mut spec: JobSpec,
        definition: &ObjectMeta,
        own_labels: &[(&str, &str)],
    ) -> Result<Job, String> {
        let scan = self.scan;
        let pod = spec.template.spec.get_or_insert_default();
        if let Some(selector) = &scan.spec.node_selector {
            pod.node_selector
                .get_or_insert_default()
                .extend(selector.clone());
        }
        if let Some(affinity) = &scan.spec.affinity {
            pod.affinity = Some((**affinity).clone());
        }
        if let Some(tolerations) = scan
            .spec
            .tolerations
            .clone()
            .filter(|list| !list.is_empty())
        {
            pod.tolerations = Some(tolerations);
        }

        let pair = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let mut labels = scan.labels().clone();
        labels.remove(label::ON_FAILURE);
        labels.extend(
            own_labels
                .iter()
                .copied()
                .chain([(label::SCAN_UID, scan.uid())])
                .map(pair),
        );
        let inject = (
            ISTIO_INJECT,
            if self.settings.istio_injection {
                "true"
            } else {
                "false"
            },
        );
        let template = spec.template.metadata.get_or_insert_default();
        let pod_labels = template.labels.get_or_insert_default();
        pod_labels.extend(labels.clone());
        pod_labels.extend([label::MANAGED_BY, inject].map(pair));
        let pod_annotations = template.annotations.get_or_insert_default();
        pod_annotations.extend(self.pod_annotations(definition)?);
        pod_annotations
            .extend([("auto-discovery.securecodebox.io/ignore", "true"), inject].map(pair));

        // The Job must not vanish before its outcome is stored, so its TTL is set only then.
        let ttl = spec.ttl_seconds_after_finished.take();
        let held_ttl = ttl.map(|seconds| (annotation::HELD_TTL.to_owned(), seconds.to_string()));
        Ok(Job {
            metadata: ObjectMeta {
                namespace: scan.namespace(),
                labels: Some(labels),
                annotations: Some(held_ttl.into_iter().collect()),
                owner_references: Some(controlled_by(scan)),
                ..Default::default()
            },
            spec: Some(spec),
            status: None,
        })
    }

    fn pod_annotations(&self, definition: &ObjectMeta) -> Result<Labels, String> {
        const KEY: &str = annotation::POD_ANNOTATIONS;
        let read = |metadata: &ObjectMeta| {
            serde_json::from_str::<Labels>(setting(metadata, KEY).unwrap_or("{}")).map_err(|_| {
                let name = metadata.name.as_deref().unwrap_or_default();
                format!("the annotation {KEY} of {name} is not a JSON object of strings")
            })
        };
        let (configured, asked) = (&self.config.pod_annotations, read(&self.scan.metadata)?);
        if let Some(key) = asked
            .keys()
            .find(|key| !configured.allowed_from_scans.contains(key))
        {
            return Err(format!(
                "{KEY} sets {key}, which the operator's podAnnotations.allowedFromScans does not list"
            ));
        }
        Ok(configured
            .defaults
            .clone()
            .into_iter()
            .chain(read(definition)?)
            .chain(asked)
            .collect())
    }

    fn ca_volume(&self) -> Option<Volume> {
        let ca = self.settings.custom_ca.as_ref()?;
        Some(Volume {
            name: CA_VOLUME.into(),
            config_map: Some(ConfigMapVolumeSource {
                name: ca.config_map.clone(),
                ..Default::default()
            }),
            ..Default::default()
        })
    }

    fn ca_mount(&self) -> Option<VolumeMount> {
        let ca = self.settings.custom_ca.as_ref()?;
        Some(VolumeMount {
            read_only: Some(true),
            sub_path: Some(ca.key.clone()),
            ..mount(CA_VOLUME, &format!("/etc/ssl/certs/{}", ca.key))
        })
    }
}

/// The ServiceAccount that a type names for itself.
pub fn own_account(template: &PodSpec) -> Option<&str> {
    let names = [&template.service_account_name, &template.service_account];
    names
        .into_iter()
        .flatten()
        .map(String::as_str)
        .find(|name| !name.is_empty())
}

/// The ServiceAccount that a hook names for itself.
pub fn hook_account(hook: &HookSpec) -> Option<&str> {
    hook.service_account_name
        .as_deref()
        .filter(|name| !name.is_empty())
}

fn has_amounts(resources: &ResourceRequirements) -> bool {
    [&resources.requests, &resources.limits]
        .into_iter()
        .flatten()
        .any(|list| !list.is_empty())
}

fn all<T: Clone>(list: &Option<Vec<T>>) -> Vec<T> {
    list.clone().unwrap_or_default()
}

fn append<T>(list: &mut Option<Vec<T>>, items: impl IntoIterator<Item = T>) {
    list.get_or_insert_default().extend(items);
}

fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount {
        name: volume.into(),
        mount_path: path.into(),
        ..Default::default()
    }
}

fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar {
        name: name.into(),
        value: Some(value.into()),
        value_from: None,
    }
}

fn field(name: &str, path: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector {
        field_path: path.into(),
        api_version: None,
    });
    EnvVar {
        name: name.into(),
        value: None,
        value_from: Some(EnvVarSource {
            field_ref,
            ..Default::default()
        }),
    }
}
