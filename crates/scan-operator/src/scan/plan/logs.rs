//! Which container's log is kept with a Scan's files, and when it is read.
//!
//! Kubernetes deletes a Job's pod at the deadline, and also once a pod that restarts has failed too
//! often. So those logs are read beforehand, while it is still open whether the step will fail.

use jiff::{SignedDuration, Timestamp};

use super::{Action, Decided, Decision, Waiting};
use crate::{
    job::{
        LURKER, NO_RESULT, Step,
        verdict::failed_container,
        view::{ContainerView, JobView, Phase, PodView},
    },
    scan::observe::Observed,
};

const BEFORE_DEADLINE: SignedDuration = SignedDuration::from_secs(10);

/// The log of one run of a container.
#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub pod: String,
    pub container: String,
    pub run: Run,
    restarts: i32,
    pod_created: Option<Timestamp>,
    pub job_uid: String,
    has_step_failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Run {
    Running,
    Ended,
    /// The run before the kubelet's latest restart.
    Previous,
}

/// Keeps the log of a container that is about to be stopped, or that has failed and restarts.
pub fn while_running(seen: &Observed, waiting: &mut Waiting, job: &JobView) -> Decided<()> {
    let read_at = job
        .deadline
        .and_then(|it| it.checked_sub(BEFORE_DEADLINE).ok());
    let is_late = read_at.is_some_and(|time| waiting.has_come(time));
    let pods = seen.pods.get(&job.uid).into_iter().flatten();
    let Some(pod) = pods.filter(|it| !it.is_over).max_by_key(|it| it.created) else {
        return Ok(());
    };
    let running = pod
        .containers
        .iter()
        .filter(|it| it.phase == Phase::Running);
    let log = match running.min_by_key(|it| (!job.owns(&it.name), it.name == LURKER)) {
        Some(container) if is_late => Some(Log::of(job, pod, container, Run::Running)),
        _ => of_failure(job, pod).filter(|_| pod.restarts_on_failure),
    };
    keep(seen, job, log)
}

/// Keeps the log that says most about why the step has failed. `pods` are the Job's.
pub fn after_failure<'a>(
    seen: &Observed,
    job: &JobView,
    pods: impl Iterator<Item = &'a PodView>,
) -> Decided<()> {
    let logs = pods.filter_map(|pod| Some((pod, of_failure(job, pod)?)));
    let Some((pod, mut log)) = logs.max_by_key(|(pod, _)| pod.created) else {
        return Ok(());
    };
    // A pod that restarts is killed in its last run, and a pod that met the deadline is gone.
    let is_better = |(earlier, _): &(Log, u8)| {
        earlier.job_uid == job.uid
            && !earlier.has_step_failed
            && (pod.restarts_on_failure || earlier.pod_created > pod.created)
    };
    log.has_step_failed = true;
    keep(
        seen,
        job,
        Some(log).filter(|_| !seen.memory.logs.iter().any(is_better)),
    )
}

fn of_failure(job: &JobView, pod: &PodView) -> Option<Log> {
    let mut container = failed_container(job, pod)?;
    if container.name == LURKER && matches!(container.failure, Some((NO_RESULT, _))) {
        // The scanner's log says why it wrote no file.
        container = (pod.containers.iter()).find(|it| it.name == job.main_container)?;
    }
    let run = match container.phase {
        Phase::Exited(_) => Run::Ended,
        _ => Run::Previous,
    };
    Some(Log::of(job, pod, container, run))
}

/// A Scan has one log, which like its `errorDescription` is about the first step that has failed.
fn keep(seen: &Observed, job: &JobView, log: Option<Log>) -> Decided<()> {
    let is_of_sibling = |(other, _): &(Log, u8)| {
        let is_current = seen.jobs.iter().any(|it| it.uid == other.job_uid);
        other.has_step_failed && other.job_uid != job.uid && is_current
    };
    let is_first = !matches!(job.step, Step::FailureHook(_))
        && seen.scan.stored().error_description.is_none()
        && !seen.memory.logs.iter().any(is_of_sibling);
    let is_due = |log: &Log| is_first && !seen.memory.logs.contains(&(log.clone(), 0));
    match log.filter(is_due) {
        Some(log) => Err(Decision::Act(job.step.clone(), vec![Action::KeepLog(log)])),
        None => Ok(()),
    }
}

impl Log {
    fn of(job: &JobView, pod: &PodView, container: &ContainerView, run: Run) -> Self {
        Self {
            pod: pod.name.clone(),
            container: container.name.clone(),
            run,
            restarts: container.restarts,
            pod_created: pod.created,
            job_uid: job.uid.clone(),
            has_step_failed: false,
        }
    }
}
