//! Builds the scan, parse and hook Jobs, in the shape that upstream's images and tools expect.
//!
//! A Job that is built here has no name, attempt or URLs yet. An error is the reason for which the
//! Scan ends.

pub mod hook;
pub mod parser;
pub mod scanner;

use std::time::Duration;

use ctrl_common::Meta;
use go_compat::duration;
use k8s_openapi::api::{
    batch::v1::{Job, JobSpec},
    core::v1::{
        ConfigMapVolumeSource, Container, EnvVar, EnvVarSource, ObjectFieldSelector, PodSpec,
        ResourceRequirements, Volume, VolumeMount,
    },
};
use kube::{ResourceExt, api::ObjectMeta};

use super::{
    Step,
    security::{locked_down, runtime_default},
};
use crate::{
    api::{Labels, Scan, Workload, annotation, controlled_by, label, setting},
    config::Config,
    settings::Settings,
};

const CA_VOLUME: &str = "ca-certificate";
const ISTIO_INJECT: &str = "sidecar.istio.io/inject";

/// Builds what the three kinds of Job have in common.
pub struct Builder<'a> {
    pub scan: &'a Scan,
    pub settings: &'a Settings,
    pub config: &'a Config,
}

impl Builder<'_> {
    /// The spec of a parser's or a hook's Job. The CA's volume and mount go in at `ca_position`, or last.
    fn workload(&self, name: &str, workload: &Workload, ca_position: usize) -> JobSpec {
        fn with<T: Clone>(list: &Option<Vec<T>>, at: usize, item: Option<T>) -> Option<Vec<T>> {
            let mut list = all(list);
            let at = at.min(list.len());
            list.splice(at..at, item);
            Some(list)
        }
        let mut env = vec![
            field("NAMESPACE", "metadata.namespace"),
            variable("SCAN_NAME", &self.scan.name_any()),
        ];
        env.extend(all(&workload.env));
        let ca = self.ca_mount();
        let trust = |ca: &VolumeMount| variable("NODE_EXTRA_CA_CERTS", &ca.mount_path);
        env.extend(ca.as_ref().map(trust));
        let resources = Some(workload.resources.clone()).filter(has_amounts);
        let container = Container {
            name: name.into(),
            image: workload.image.clone(),
            image_pull_policy: workload.image_pull_policy.clone(),
            env: Some(env),
            volume_mounts: with(&workload.volume_mounts, ca_position, ca),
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

    /// Adds the Scan's scheduling, labels and annotations, and makes the Scan the owner.
    fn job(
        &self,
        mut spec: JobSpec,
        definition: &ObjectMeta,
        own_labels: &[(&str, &str)],
    ) -> Result<Job, String> {
        let scan = self.scan;
        let pod = spec.template.spec.get_or_insert_default();
        if let Some(selector) = scan.spec.node_selector.clone() {
            pod.node_selector.get_or_insert_default().extend(selector);
        }
        if let Some(affinity) = &scan.spec.affinity {
            pod.affinity = Some((**affinity).clone());
        }
        if scan.spec.tolerations.iter().flatten().next().is_some() {
            pod.tolerations = scan.spec.tolerations.clone();
        }

        let pair = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let mut labels = scan.labels().clone();
        labels.remove(label::ON_FAILURE);
        labels.extend(own_labels.iter().copied().map(pair));
        labels.insert(label::SCAN_UID.into(), scan.id().into());
        let inject = (ISTIO_INJECT, &*self.settings.istio_injection.to_string());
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
        let allowed = &configured.allowed_from_scans;
        if let Some(key) = asked.keys().find(|key| !allowed.contains(key)) {
            return Err(format!(
                "{KEY} sets {key}, which the operator's podAnnotations.allowedFromScans does not list"
            ));
        }
        let layers = [configured.defaults.clone(), read(definition)?, asked];
        Ok(layers.into_iter().flatten().collect())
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

/// Hands presigned URLs to the container that uses them: the lurker, the parser or the hook.
pub fn add_urls(job: &mut Job, step: &Step, mut urls: Vec<String>) {
    if *step == Step::Scan {
        job.annotate(annotation::UPLOAD_URL, &urls.concat());
        urls.insert(0, "--url".into());
    }
    let pod = job.spec.as_mut().and_then(|it| it.template.spec.as_mut());
    if let Some(container) = pod.and_then(|pod| pod.containers.last_mut()) {
        container.args.get_or_insert_default().extend(urls);
    }
}

/// Gives the Job the deadline that its definition asks for. Without one, a deadline in the
/// template of the Job or of its pod stays, and otherwise `default` applies. Zero means none.
fn set_deadline(
    spec: &mut JobSpec,
    definition: &ObjectMeta,
    default: Duration,
) -> Result<(), String> {
    let of_pod = (spec.template.spec.as_ref()).and_then(|pod| pod.active_deadline_seconds);
    let deadline = match setting(definition, annotation::DEADLINE) {
        Some(text) => duration::parse(text).map_err(|error| {
            let name = definition.name.as_deref().unwrap_or_default();
            format!("{} of {name}: {error}", annotation::DEADLINE)
        })?,
        None if spec.active_deadline_seconds.or(of_pod).is_some() => return Ok(()),
        None => default,
    };
    let seconds = deadline.as_secs_f64().ceil() as i64;
    spec.active_deadline_seconds = (seconds > 0).then_some(seconds);
    Ok(())
}

fn has_amounts(resources: &ResourceRequirements) -> bool {
    let lists = [&resources.requests, &resources.limits];
    lists.into_iter().flatten().any(|list| !list.is_empty())
}

fn all<T: Clone>(list: &Option<Vec<T>>) -> Vec<T> {
    list.clone().unwrap_or_default()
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
