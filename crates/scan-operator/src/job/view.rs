//! The summaries of Jobs and pods that the stores keep.

use ctrl_common::Owned;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ContainerStateTerminated, ContainerStatus, Pod},
};
use kube::{ResourceExt, api::Preconditions};

use super::{LURKER, Step, UNRECORDED, exit_codes};
use crate::{
    api::{annotation, controller, label},
    queue::Class,
    s3::Validity,
    text,
};

/// The percentage of their life after which URLs leave a Job too little time.
const TOO_OLD_TO_START: i32 = 75;
/// A new Job has a new backoff limit, so a step that fails slowly could be replaced for ever.
const LAST_FAILING_ATTEMPT: u32 = 3;

#[derive(Debug)]
pub struct JobView {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub scan_uid: String,
    pub scan_name: String,
    pub step: Step,
    /// Attempts count from 1. The number is 0 on a Job that upstream's operator created.
    pub attempt: u32,
    pub end: Option<End>,
    /// Whether the Job's own status shows a pod that runs or has succeeded.
    pub has_started: bool,
    has_failed_pods: bool,
    pub needs_one_pod: bool,
    pub suspended: bool,
    pub to_replace: bool,
    pub deleted: Option<Timestamp>,
    /// Whether the Job has the finalizer [`UNRECORDED`].
    pub is_protected: bool,
    pub held_ttl: Option<i32>,
    pub urls: Option<Validity>,
    /// The name of the container of the scanner, parser or hook.
    pub main_container: String,
    /// The exit codes of that container, other than 0, that mean success.
    success_codes: Vec<i32>,
    /// When Kubernetes will stop the Job. The time does not run while the Job is suspended.
    pub deadline: Option<Timestamp>,
    /// The slot that the Job holds in the queue.
    pub slot: Option<Box<Class>>,
}

#[derive(Debug)]
pub enum End {
    Complete,
    Failed(String),
}

impl JobView {
    /// Returns `None` for a Job that no Scan controls.
    pub fn of(job: &Job) -> Option<Self> {
        let (scan_uid, scan_name) = controller(&job.metadata, "Scan")?;
        let (labels, annotations) = (job.labels(), job.annotations());
        let hook = || labels.get(label::HOOK_NAME).cloned();
        let step = match labels.get(label::JOB_TYPE)?.as_str() {
            "scanner" => Step::Scan,
            "parser" => Step::Parse,
            _ if labels.contains_key(label::ON_FAILURE) => Step::FailureHook(hook()?),
            _ => Step::Hook(hook()?),
        };
        let spec = job.spec.as_ref()?;
        let main = spec.template.spec.as_ref()?.containers.first()?;
        let url = match step {
            Step::Scan => annotations.get(annotation::UPLOAD_URL),
            _ => main.args.iter().flatten().next(),
        };
        let status = job.status.clone().unwrap_or_default();
        let success_codes = annotations.get(annotation::SUCCESS_EXIT_CODES);
        let success_codes = success_codes.and_then(|list| exit_codes::parse(list));
        let success_codes = success_codes.unwrap_or_default();
        let means_success = |failed| {
            exit_codes::in_condition(failed, &main.name)
                .is_some_and(|it| success_codes.contains(&it))
        };
        let suspended = spec.suspend == Some(true);
        let started = status.start_time.as_ref().filter(|_| !suspended);
        let deadline = (started.zip(spec.active_deadline_seconds)).and_then(|(start, seconds)| {
            start.0.checked_add(SignedDuration::from_secs(seconds)).ok()
        });
        let conditions = status.conditions.iter().flatten();
        let end = conditions
            .filter(|condition| condition.status == "True")
            .find_map(|condition| match condition.type_.as_str() {
                "Complete" => Some(End::Complete),
                "Failed" if means_success(condition) => Some(End::Complete),
                "Failed" => Some(End::Failed(reason(&condition.reason, &condition.message))),
                _ => None,
            });
        let uncounted = status.uncounted_terminated_pods.unwrap_or_default();
        let any = |count: Option<i32>, pods: Option<Vec<String>>| {
            count > Some(0) || pods.is_some_and(|pods| !pods.is_empty())
        };
        // A scanner never runs twice, and nor does a step that succeeded before it could be suspended.
        let to_replace = annotations.contains_key(annotation::REPLACE)
            && step != Step::Scan
            && !matches!(end, Some(End::Complete));
        let slot = (step == Step::Scan && end.is_none()).then(|| Class {
            namespace: job.namespace().unwrap_or_default(),
            scan_type: annotations.get(annotation::SCAN_TYPE).cloned(),
            pool: labels.get(label::POOL).cloned(),
        });
        Some(Self {
            namespace: job.metadata.namespace.clone().unwrap_or_default(),
            name: job.name_any(),
            uid: job.uid()?,
            version: job.resource_version()?,
            scan_uid: scan_uid.to_owned(),
            scan_name: scan_name.to_owned(),
            step,
            attempt: annotations
                .get(annotation::ATTEMPT)
                .and_then(|text| text.parse().ok())
                .unwrap_or(0),
            end,
            has_started: status.ready > Some(0) || any(status.succeeded, uncounted.succeeded),
            has_failed_pods: any(status.failed, uncounted.failed),
            needs_one_pod: spec.completions.or(spec.parallelism).unwrap_or(1) == 1,
            suspended,
            to_replace,
            deleted: job.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            is_protected: job.finalizers().iter().any(|name| name == UNRECORDED),
            held_ttl: annotations
                .get(annotation::HELD_TTL)
                .and_then(|text| text.parse().ok()),
            urls: url.and_then(|url| Validity::of(url)),
            main_container: main.name.clone(),
            success_codes,
            deadline,
            slot: slot.map(Box::new),
        })
    }

    /// When to replace the Job if no pod runs by then.
    pub fn too_old_at(&self) -> Option<Timestamp> {
        let is_last = self.has_failed_pods && self.attempt >= LAST_FAILING_ATTEMPT;
        let urls = self.urls.filter(|_| self.step != Step::Scan && !is_last)?;
        Some(urls.aged(TOO_OLD_TO_START))
    }

    /// Limits a deletion to this Job, and to one version of it if that is given.
    pub fn preconditions(&self, resource_version: Option<String>) -> Preconditions {
        Preconditions {
            uid: Some(self.uid.clone()),
            resource_version,
        }
    }

    /// Whether this exit code of this container means success.
    pub fn is_success(&self, container: &str, code: i32) -> bool {
        code == 0 || (container == self.main_container && self.success_codes.contains(&code))
    }

    /// Whether the step's work is done in this container, as opposed to a sidecar.
    pub fn owns(&self, container: &str) -> bool {
        container == self.main_container || (self.step == Step::Scan && container == LURKER)
    }
}

impl Owned for JobView {
    fn owners(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.scan_name)
    }
}

#[derive(Debug)]
pub struct PodView {
    pub namespace: String,
    pub name: String,
    pub job_uid: String,
    pub job_name: String,
    pub created: Option<Timestamp>,
    /// The pod has ended or is being deleted.
    pub is_over: bool,
    pub restarts_on_failure: bool,
    /// Why the pod has no node, or why it was evicted.
    pub trouble: Option<String>,
    /// The init containers come first.
    pub containers: Vec<ContainerView>,
}

#[derive(Debug)]
pub struct ContainerView {
    pub name: String,
    pub is_init: bool,
    pub phase: Phase,
    pub restarts: i32,
    /// The exit code and a description of the container's last failure.
    pub failure: Option<(i32, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Phase {
    Waiting,
    /// The container waits for an image, a Secret or the like that it has failed to get.
    Stuck(String),
    Running,
    Exited(i32),
}

impl PodView {
    /// Returns `None` for a pod that no Job controls.
    pub fn of(pod: &Pod) -> Option<Self> {
        let (job_uid, job_name) = controller(&pod.metadata, "Job")?;
        let status = pod.status.as_ref()?;
        let mut conditions = status.conditions.iter().flatten();
        let unscheduled = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
        let init = status
            .init_container_statuses
            .iter()
            .flatten()
            .map(|it| (it, true));
        let main = status
            .container_statuses
            .iter()
            .flatten()
            .map(|it| (it, false));
        Some(Self {
            namespace: pod.metadata.namespace.clone().unwrap_or_default(),
            name: pod.name_any(),
            job_uid: job_uid.to_owned(),
            job_name: job_name.to_owned(),
            created: pod.creation_timestamp().map(|time| time.0),
            is_over: pod.metadata.deletion_timestamp.is_some()
                || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            restarts_on_failure: pod.spec.as_ref()?.restart_policy.as_deref() != Some("Never"),
            trouble: match unscheduled {
                Some(condition) => Some(reason(&condition.reason, &condition.message)),
                None => status
                    .reason
                    .is_some()
                    .then(|| reason(&status.reason, &status.message)),
            },
            containers: init
                .chain(main)
                .map(|(it, is_init)| ContainerView::of(it, is_init))
                .collect(),
        })
    }
}

impl ContainerView {
    fn of(status: &ContainerStatus, is_init: bool) -> Self {
        let state = status.state.clone().unwrap_or_default();
        let is_stuck = |why: &str| {
            !matches!(
                why,
                "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff"
            )
        };
        let phase = match (&state.terminated, &state.waiting) {
            (Some(exit), _) => Phase::Exited(exit.exit_code),
            (_, Some(waiting)) if waiting.reason.as_deref().is_some_and(is_stuck) => {
                Phase::Stuck(reason(&waiting.reason, &waiting.message))
            }
            _ if state.running.is_some() => Phase::Running,
            _ => Phase::Waiting,
        };
        let earlier = status
            .last_state
            .as_ref()
            .and_then(|state| state.terminated.as_ref());
        let exit = state
            .terminated
            .as_ref()
            .or(earlier)
            .filter(|exit| exit.exit_code != 0);
        let describe = |exit: &ContainerStateTerminated| {
            let why = reason(
                &exit.reason.clone().filter(|reason| reason != "Error"),
                &exit.message,
            );
            let why = if why.is_empty() {
                why
            } else {
                format!(" ({why})")
            };
            (
                exit.exit_code,
                format!(
                    "container {} exited with code {}{why}",
                    status.name, exit.exit_code
                ),
            )
        };
        Self {
            name: status.name.clone(),
            is_init,
            phase,
            restarts: status.restart_count,
            failure: exit.map(describe),
        }
    }
}

fn reason(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message]
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty());
    flotilla_text::one_line(
        &text::quotable(&parts.cloned().collect::<Vec<_>>().join(": ")),
        400,
    )
}
