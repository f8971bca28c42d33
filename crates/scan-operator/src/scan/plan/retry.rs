//! Takes a finished Scan back to its parser or its hooks, when an annotation asks for that.
//!
//! Everything is prepared while the Scan is still finished, and can be repeated. One write of the
//! status then starts the retry. The annotation is removed before the Scan goes any further, so
//! that one request never causes two retries, and no cascaded Scan inherits it.

use std::time::Duration;

use ctrl_common::Meta;
use kube::{ResourceExt, api::DeleteParams};
use serde_json::{Value, json};

use super::{
    Action, Decided, Decision, Waiting, answer, deletion, hook_order::Occasion, hooks, presence,
};
use crate::{
    api::{
        HookState, HookStatus, ON_FAILURE, READ_AND_WRITE, Scan, State,
        annotation::{LOG_LINK, REPARSING, RETRY},
    },
    job::Step,
    s3::Presence,
    scan::observe::{Observed, Read},
};

/// The watch should show that a Job has gone sooner than this.
const AFTER_DELETION: Duration = Duration::from_secs(1);

pub fn is_requested(scan: &Scan) -> bool {
    scan.annotations().contains_key(RETRY)
}

/// Whether the earlier findings and cascaded Scans wait for the outcome of a retried parser.
pub fn is_reparsing(scan: &Scan) -> bool {
    scan.annotations().contains_key(REPARSING)
}

/// The hooks will start the cascade again, and its findings would then count twice.
pub fn discard_earlier(seen: &Observed) -> Vec<Action> {
    let mut actions = vec![Action::ConfirmScan];
    let cascaded = seen.cascaded.iter().filter(|it| !it.is_deleted());
    actions.extend(cascaded.cloned().map(Action::DeleteCascaded));
    actions.push(Action::DeleteObject(seen.keys().before_retry()));
    actions.push(Action::RemoveAnnotation(REPARSING));
    actions
}

/// Restores the earlier findings, once the parser's failure is stored.
pub fn put_back(seen: &Observed) -> Decided {
    let (keys, mut actions) = (seen.keys(), vec![Action::ConfirmScan]);
    let backup = keys.before_retry();
    if presence(seen, &backup)? == Presence::Present {
        actions.push(Action::CopyObject(backup.clone(), keys.findings));
        actions.push(Action::DeleteObject(backup));
    }
    actions.push(Action::RemoveAnnotation(REPARSING));
    Ok(actions)
}

pub fn retry(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let from = seen.scan.annotation(RETRY).unwrap_or_default();
    let planned = match from {
        _ if !seen.scan.state().is_finished() => return take_request(seen, from),
        "parser" => from_parser(seen, waiting),
        "hooks" => from_hooks(seen, waiting),
        _ => Err(Decision::Fail("the value must be parser or hooks".into())),
    };
    let (mut actions, mut status) = match planned {
        Err(Decision::Fail(reason)) => {
            let warning = Action::Warn("RetryRefused", format!("{RETRY}: {reason}"));
            return Ok(vec![Action::RemoveAnnotation(RETRY), warning]);
        }
        planned => planned?,
    };
    // The next status no longer says which of these objects exist, so a deletion would miss them.
    actions.push(Action::ConfirmScan);
    let extras = deletion::extra_objects(seen);
    actions.extend(extras.into_iter().map(Action::DeleteObject));
    if seen.scan.annotation(LOG_LINK).is_some() {
        actions.push(Action::RemoveAnnotation(LOG_LINK));
    }
    (status["errorDescription"], status["finishedAt"]) = (Value::Null, Value::Null);
    actions.push(Action::SetStatus(status));
    let note = format!("the Scan runs again from its {from}");
    actions.push(Action::Inform("Retried", note));
    Ok(actions)
}

/// Removes the annotation from a Scan that runs, whether or not it runs because of it.
fn take_request(seen: &Observed, from: &str) -> Decided {
    let (mut actions, keys) = (Vec::new(), seen.keys());
    if from == "parser" && seen.scan.state() == State::ScanCompleted && keys.raw != keys.findings {
        let listed = answer(seen.answers.labelled_jobs.as_ref(), || Read::LabelledJobs)?;
        if !listed
            .iter()
            .chain(&seen.jobs)
            .any(|job| job.step == Step::Parse)
        {
            actions.extend([Action::ConfirmScan, Action::AddAnnotation(REPARSING)]);
            if presence(seen, &keys.findings)? == Presence::Present {
                actions.push(Action::BackUp(keys.findings.clone(), keys.before_retry()));
            }
            // The old findings would pass for the work of a parser that uploads none.
            actions.push(Action::DeleteObject(keys.findings));
        }
    }
    actions.push(Action::RemoveAnnotation(RETRY));
    if !seen.has_written {
        let note = format!("the Scan is running, so {RETRY} was removed");
        actions.push(Action::Inform("AlreadyRunning", note));
    }
    Ok(actions)
}

/// The parser makes the findings anew, so every hook runs again.
fn from_parser(seen: &Observed, waiting: &mut Waiting) -> Decided<(Vec<Action>, Value)> {
    let (scan, keys) = (&*seen.scan, seen.keys());
    // Upstream's parser overwrites a result that is named findings.json.
    let is_overwritten = keys.raw == keys.findings && scan.has_findings();
    if scan.stored().raw_result_type.is_none()
        || is_overwritten
        || presence(seen, &keys.raw)? != Presence::Present
    {
        let reason = "the scanner's result is not in the store: create the Scan again";
        return Err(Decision::Fail(reason.into()));
    }
    delete_jobs(seen, waiting, |step| *step != Step::Scan)?;
    let status =
        json!({"state": State::ScanCompleted, "findings": null, "orderedHookStatuses": null});
    Ok((Vec::new(), status))
}

/// The hooks are chosen anew. Those that have completed do not run again.
fn from_hooks(seen: &Observed, waiting: &mut Waiting) -> Decided<(Vec<Action>, Value)> {
    let (scan, keys) = (&*seen.scan, seen.keys());
    if !scan.has_findings() {
        let reason = "the Scan failed before it had findings: retry it from its parser";
        return Err(Decision::Fail(reason.into()));
    }
    let listed = answer(seen.answers.hooks.as_ref(), || Read::Hooks)?;
    let selected = hooks::select(seen, listed, Occasion::Success);
    let (mut groups, mut actions) = selected.map_err(Decision::Fail)?;
    let has_completed =
        |hook: &&HookStatus| hook.state == HookState::Completed && hook.kind != ON_FAILURE;
    let completed = || scan.hooks().filter(has_completed);
    for hook in groups.iter_mut().flatten() {
        if let Some(earlier) = completed().find(|it| it.hook_name == hook.hook_name) {
            (hook.state, hook.job_name) = (earlier.state, earlier.job_name.clone());
        }
    }
    if scan.state() == State::Done && !groups.iter().flatten().any(HookStatus::is_unfinished) {
        let reason = "every hook has completed: to run them again, retry the Scan from its parser";
        return Err(Decision::Fail(reason.into()));
    }
    delete_jobs(seen, waiting, |step| {
        !matches!(step, Step::Scan | Step::Parse) && !completed().any(|it| Step::of(it) == *step)
    })?;

    let mut status = json!({"state": State::HookProcessing, "orderedHookStatuses": groups});
    let may_have_written = |hook: &&HookStatus| {
        hook.kind == READ_AND_WRITE && hook.job_name.is_some() && !has_completed(hook)
    };
    if let Some(hook) = scan.hooks().find(may_have_written) {
        // The hook must not change the findings twice, so it gets them as it first got them.
        let (step, backup) = (Step::of(hook), keys.backup(&hook.hook_name));
        if seen.block(Some(&step)).is_some() {
            return Err(Decision::Wait);
        }
        if presence(seen, &backup)? == Presence::Present {
            let restore = Action::CopyObject(backup.clone(), keys.findings);
            let actions = vec![Action::ConfirmScan, restore, Action::DeleteObject(backup)];
            return Err(Decision::Act(step, actions));
        }
        actions.extend(hooks::count_again(seen, &mut status)?);
    }
    Ok((actions, status))
}

/// Goes on once neither the server nor the watch has a Job of a step that will run again. The
/// outcome of such a Job would be taken for that of the new run.
fn delete_jobs(
    seen: &Observed,
    waiting: &mut Waiting,
    runs_again: impl Fn(&Step) -> bool,
) -> Decided<()> {
    let listed = answer(seen.answers.labelled_jobs.as_ref(), || Read::LabelledJobs)?;
    if !listed
        .iter()
        .chain(&seen.jobs)
        .any(|job| runs_again(&job.step))
    {
        return Ok(());
    }
    let mut actions = vec![Action::ConfirmScan];
    for job in deletion::own_jobs(seen, listed) {
        if runs_again(&job.step) && job.deleted.is_none() {
            let params = DeleteParams::background().preconditions(job.preconditions(None));
            actions.push(Action::DeleteJob(job.clone(), params));
        }
    }
    waiting.actions.push(actions);
    waiting.wake_in(AFTER_DELETION);
    Err(Decision::Wait)
}
