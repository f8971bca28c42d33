//! Waits for a step's Job. Replaces one whose URLs are old, or that failed while S3 was down.

use std::{sync::Arc, time::Duration};

use go_compat::duration;
use jiff::SignedDuration;
use serde_json::json;

use super::{Action, Decided, Decision, Wait, Waiting, answer, launch, logs, presence};
use crate::{
    api::annotation,
    job::{
        Step,
        verdict::{Verdict, cause, verdict},
        view::JobView,
    },
    scan::observe::{Observed, Read},
};

/// A Job that was just created takes a moment to reach the watch.
const WATCH_LAG: Duration = Duration::from_secs(1);
/// After this long an upload is suspect, and S3 is checked.
const SLOW_UPLOAD: Duration = Duration::from_secs(5);
/// A Job ends only when its pods have stopped, which nobody confirms for a node that is down.
const AFTER_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

/// Returns the step's Job once the step has succeeded.
pub fn follow<'a>(seen: &'a Observed, waiting: &mut Waiting, step: &Step) -> Decided<&'a JobView> {
    launch::check_block(seen, waiting, step)?;
    let job = find(seen, waiting, step)?;
    if job.to_replace {
        return Err(Decision::Act(step.clone(), replace(seen, waiting, job)?));
    }
    let flags = &seen.settings.flags;
    let failed = |what| Decision::Fail(format!("Job {} of {step} {what}", job.name));
    let (pod, container) = (Wait::Pod(step.clone()), Wait::Container(step.clone()));
    let verdict = verdict(job, seen.pods.get(&job.uid).map_or(&[], Vec::as_slice));
    if matches!(verdict, Verdict::Running | Verdict::Uploading) || job.suspended {
        waiting.end(&pod);
        waiting.end(&container);
    }
    if !matches!(verdict, Verdict::Succeeded | Verdict::Failed(_)) {
        let limit = job
            .deadline
            .and_then(|it| it.checked_add(AFTER_DEADLINE).ok());
        if limit.is_some_and(|time| waiting.has_come(time)) {
            return Err(failed(
                "has passed its deadline, and its pod does not stop".into(),
            ));
        }
        logs::while_running(seen, waiting, job)?;
    }
    match verdict {
        Verdict::Succeeded => return Ok(job),
        Verdict::Failed(how) => return Err(failed(explain(seen, waiting, job, how)?)),
        Verdict::Running => return Err(Decision::Wait),
        Verdict::Uploading => {
            if waiting.has_waited(Wait::Upload, SLOW_UPLOAD) {
                check_s3(seen)?;
                waiting.wake_in(SLOW_UPLOAD * 6);
            }
            return Err(Decision::Wait);
        }
        Verdict::Stuck(problem) => {
            if waiting.has_waited(container, flags.start_timeout) {
                return Err(failed(format!("is stuck: {problem}")));
            }
            waiting.act(Action::Warn("CannotStart", problem));
        }
        Verdict::Pending(_) if job.suspended => {}
        Verdict::Pending(reason) => {
            if waiting.has_waited(pod, flags.pending_timeout) {
                let reason = reason.unwrap_or("see the Events of the Job and its pods".into());
                let limit = duration::format(flags.pending_timeout);
                return Err(failed(format!("ran no pod for {limit}: {reason}")));
            }
            if let Some(reason) = reason {
                waiting.act(Action::Warn("NotScheduled", reason));
            }
        }
    }
    if job.too_old_at().is_some_and(|time| waiting.has_come(time)) {
        return Err(Decision::Act(step.clone(), vec![mark_for_replacement(job)]));
    }
    Err(Decision::Wait)
}

/// A step without a Job has failed, but only the server can say that there is none.
fn find<'a>(seen: &'a Observed, waiting: &mut Waiting, step: &Step) -> Decided<&'a Arc<JobView>> {
    if seen.listed_jobs.is_some() {
        // The watch has missed a Job, so it may not report that Job's end either.
        waiting.wake_in(WATCH_LAG * 5);
    }
    if let Some(job) = seen.job(step) {
        return Ok(job);
    }
    if !waiting.has_waited(Wait::Job(step.clone()), WATCH_LAG) {
        return Err(Decision::Wait);
    }
    answer(seen.listed_jobs.as_ref(), || Read::Jobs)?;
    Err(Decision::Fail(format!(
        "the Job of {step} vanished before its outcome was seen: create the Scan again"
    )))
}

/// Adds what is known of the cause. If S3 is down and may be to blame, the Job is marked
/// for replacement instead.
fn explain(
    seen: &Observed,
    waiting: &Waiting,
    job: &Arc<JobView>,
    mut how: String,
) -> Decided<String> {
    if job.step != Step::Scan && job.deleted.is_none() {
        check_s3(seen).map_err(|decision| match decision {
            Decision::Wait => Decision::Act(
                job.step.clone(),
                vec![mark_for_replacement(job), Action::SkipStep],
            ),
            read => read,
        })?;
    }
    let pods = seen.answers.pods.get(&job.uid);
    let pods = pods.ok_or_else(|| Decision::Read(Read::Pods(job.uid.clone())))?;
    logs::after_failure(seen, job, pods.iter().map(Arc::as_ref))?;
    let is_late = how.contains("DeadlineExceeded");
    let (earlier, last) = (seen.memory.causes.get(&job.uid).cloned(), cause(job, pods));
    // A failed Job deletes a pod that restarts, and its containers then fail because they are killed.
    let known = if pods.iter().any(|pod| pod.restarts_on_failure) {
        earlier.or(last)
    } else {
        last.or(earlier)
    };
    how.extend(known.map(|cause| format!("; {cause}")));
    let has_expired = job.urls.is_some_and(|it| it.aged(100) < waiting.now.time);
    if is_late {
        how += &format!(
            "; {} on its definition sets the deadline",
            annotation::DEADLINE
        );
    } else if job.step != Step::Scan && has_expired {
        how += "; its URLs have expired: raise URL_EXPIRATION_PARSER or URL_EXPIRATION_HOOK";
    }
    Ok(how)
}

fn check_s3(seen: &Observed) -> Decided<()> {
    if !seen.s3_is_up {
        presence(seen, &seen.keys().raw)?;
    }
    Ok(())
}

/// Suspends the Job too, so that it and its successor never run at once.
fn mark_for_replacement(job: &Arc<JobView>) -> Action {
    let mut patch = json!({"metadata": {"resourceVersion": job.version, "annotations": {annotation::REPLACE: "true"}}});
    if job.end.is_none() {
        patch["spec"] = json!({"suspend": true});
    }
    Action::PatchJob(job.clone(), patch)
}

fn replace(seen: &Observed, waiting: &mut Waiting, job: &JobView) -> Decided {
    let why = match job.end {
        Some(_) => "failed while the store was down",
        None => "waited until its URLs were old",
    };
    let note = format!("Job {} {why}, and was replaced", job.name);
    let mut actions = launch::launch(seen, waiting, &job.step)?;
    actions.extend([Action::Inform("JobReplaced", note), Action::SkipStep]);
    Ok(actions)
}
