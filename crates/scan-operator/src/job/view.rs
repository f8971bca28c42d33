//! The little that is kept of each Job and pod.

use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ContainerStateTerminated, ContainerStatus, Pod},
};
use kube::ResourceExt;

use super::{LURKER, PIN, Step};
use crate::{
    api::{annotation, controller, label},
    index::Owned,
    queue::Class,
    store::Validity,
    text,
};

/// The share of their life after which URLs leave a Job too little time.
const TOO_OLD_TO_START: i32 = 75;
/// A new Job has a new backoff limit, so a step that fails slowly could be replaced for ever.
const LAST_FAILING_ATTEMPT: u32 = 3;

#[derive(Debug)]
pub struct JobView {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub scan_uid: String,
    pub scan_name: String,
    pub step: Step,
    /// Counts from 1. It is 0 on a Job that upstream's operator created.
    pub attempt: u32,
    pub end: Option<End>,
    /// Whether the Job's own status shows a pod that runs or has succeeded.
    pub has_started: bool,
    has_failed_pods: bool,
    pub needs_one_pod: bool,
    pub suspended: bool,
    pub to_replace: bool,
    pub deleted: Option<Timestamp>,
    /// Whether it has the finalizer [`PIN`].
    pub is_pinned: bool,
    pub held_ttl: Option<i32>,
    pub urls: Option<Validity>,
    /// The scanner, parser or hook.
    pub main_container: String,
}

#[derive(Debug)]
pub enum End {
    Complete,
    Failed(String),
}

impl JobView {
    /// `None` unless it is a Scan's Job.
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
        let conditions = status.conditions.iter().flatten();
        let end = conditions
            .filter(|condition| condition.status == "True")
            .find_map(|condition| match condition.type_.as_str() {
                "Complete" => Some(End::Complete),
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
        Some(Self {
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
            suspended: spec.suspend == Some(true),
            to_replace,
            deleted: job.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            is_pinned: job.finalizers().iter().any(|name| name == PIN),
            held_ttl: annotations
                .get(annotation::HELD_TTL)
                .and_then(|text| text.parse().ok()),
            urls: url.and_then(|url| Validity::of(url)),
            main_container: main.name.clone(),
        })
    }

    /// When to replace it if no pod runs by then.
    pub fn too_old_at(&self) -> Option<Timestamp> {
        let is_last = self.has_failed_pods && self.attempt >= LAST_FAILING_ATTEMPT;
        let urls = self.urls.filter(|_| self.step != Step::Scan && !is_last)?;
        Some(urls.aged(TOO_OLD_TO_START))
    }

    /// The slot that `job` holds in the queue, if any.
    pub fn slot(&self, job: &Job) -> Option<Class> {
        (self.step == Step::Scan && self.end.is_none()).then(|| Class {
            namespace: job.namespace().unwrap_or_default(),
            scan_type: job.annotations().get(annotation::SCAN_TYPE).cloned(),
            pool: job.labels().get(label::POOL).cloned(),
        })
    }

    /// Whether the step's work is done in this container, as opposed to a sidecar.
    pub fn owns(&self, container: &str) -> bool {
        container == self.main_container || (self.step == Step::Scan && container == LURKER)
    }
}

impl Owned for JobView {
    fn owner_uid(&self) -> &str {
        &self.scan_uid
    }
}

#[derive(Debug)]
pub struct PodView {
    pub job_uid: String,
    pub job_name: String,
    pub created: Option<Timestamp>,
    /// It has ended or is being deleted.
    pub is_over: bool,
    pub restarts_on_failure: bool,
    /// Why it has no node, or why it was evicted.
    pub trouble: Option<String>,
    /// Init containers first.
    pub containers: Vec<ContainerView>,
}

#[derive(Debug)]
pub struct ContainerView {
    pub name: String,
    pub is_init: bool,
    pub phase: Phase,
    /// The exit code of its last failure, and that in words.
    pub failure: Option<(i32, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Phase {
    Waiting,
    /// It waits for an image, a Secret or the like that it has failed to get.
    Stuck(String),
    Running,
    Exited(i32),
}

impl PodView {
    /// `None` unless it is a Job's pod.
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

impl Owned for PodView {
    fn owner_uid(&self) -> &str {
        &self.job_uid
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
            failure: exit.map(describe),
        }
    }
}

fn reason(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message]
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty());
    text::printable(
        &text::quotable(&parts.cloned().collect::<Vec<_>>().join(": ")),
        400,
    )
}
