//! What a Job and its pods say about a step.

use std::sync::Arc;

use super::{
    LURKER, NO_RESULT,
    view::{ContainerView, End, JobView, Phase, PodView},
};

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// No pod runs, for this reason if one is known.
    Pending(Option<String>),
    /// A container has failed to start, but may still do so.
    Stuck(String),
    Running,
    /// The scanner has succeeded, and the lurker still runs.
    Uploading,
    Succeeded,
    Failed(String),
}

/// `pods` is empty where the operator may not list them.
pub fn verdict(job: &JobView, pods: &[Arc<PodView>]) -> Verdict {
    match &job.end {
        Some(End::Complete) => return Verdict::Succeeded,
        Some(End::Failed(reason)) => return Verdict::Failed(format!("failed: {reason}")),
        None if job.deleted.is_some() => {
            return Verdict::Failed("was deleted before it finished".into());
        }
        None => {}
    }
    let has_succeeded = |container: &ContainerView| matches!(container.phase, Phase::Exited(code) if job.is_success(&container.name, code));
    let live = pods
        .iter()
        .filter(|pod| !pod.is_over)
        .max_by_key(|pod| pod.created);
    let Some(pod) = live else {
        let finishing = pods
            .iter()
            .any(|pod| own(job, pod).all(has_succeeded) && own(job, pod).next().is_some());
        return if job.has_started || finishing {
            Verdict::Running
        } else {
            Verdict::Pending(None)
        };
    };

    let has_exited = |container: &ContainerView| matches!(container.phase, Phase::Exited(_));
    let mut sidecars = pod
        .containers
        .iter()
        .filter(|it| !it.is_init && !job.owns(&it.name));
    // A sidecar that outlives our containers keeps the pod, and so the Job, from ever ending.
    let outlived = job.needs_one_pod
        && own(job, pod).next().is_some()
        && own(job, pod).all(has_exited)
        && sidecars.any(|sidecar| !has_exited(sidecar));
    if outlived && own(job, pod).all(has_succeeded) {
        return Verdict::Succeeded;
    }
    if outlived && !pod.restarts_on_failure {
        return Verdict::Failed("failed while a sidecar kept its pod alive".into());
    }
    let lurker = own(job, pod).find(|container| container.name == LURKER);
    if pod.restarts_on_failure
        && lurker.is_some_and(|it| matches!(it.failure, Some((NO_RESULT, _))))
    {
        return Verdict::Failed("produced no result".into());
    }

    for container in &pod.containers {
        if let Phase::Stuck(reason) = &container.phase {
            return Verdict::Stuck(format!(
                "container {} cannot start: {reason}",
                container.name
            ));
        }
    }
    let scanner_is_done = own(job, pod).any(|it| it.name != LURKER && has_succeeded(it));
    if scanner_is_done && lurker.is_some_and(|lurker| !has_succeeded(lurker)) {
        Verdict::Uploading
    } else if job.has_started || pod.containers.iter().any(|it| it.phase != Phase::Waiting) {
        Verdict::Running
    } else {
        Verdict::Pending(pod.trouble.clone())
    }
}

/// The cause of the most recent failure of a pod.
pub fn cause(job: &JobView, pods: &[Arc<PodView>]) -> Option<String> {
    let causes = pods.iter().filter_map(|pod| {
        let failure = failed_container(job, pod).and_then(|it| Some(it.failure.clone()?.1));
        Some((
            pod.created,
            pod.trouble.clone().filter(|_| pod.is_over).or(failure)?,
        ))
    });
    causes.max().map(|(_, cause)| cause)
}

/// The container that is most likely to blame for a failure of the pod.
pub fn failed_container<'a>(job: &JobView, pod: &'a PodView) -> Option<&'a ContainerView> {
    let has_failed = |it: &&ContainerView| {
        (it.failure.as_ref()).is_some_and(|(code, _)| !job.is_success(&it.name, *code))
    };
    let failed = pod.containers.iter().filter(has_failed);
    // The lurker fails whenever the scanner does, and sidecars are killed along with it.
    failed.min_by_key(|it| (!it.is_init && !job.owns(&it.name), it.name == LURKER))
}

fn own<'a>(job: &'a JobView, pod: &'a PodView) -> impl Iterator<Item = &'a ContainerView> {
    pod.containers
        .iter()
        .filter(|container| job.owns(&container.name))
}
