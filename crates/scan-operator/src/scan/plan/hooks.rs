//! Chooses a Scan's hooks, and takes them through their states.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{
    Action, Decided, Decision, Waiting, answer, follow,
    hook_order::{self, Groups, Occasion, Progress},
    launch, missing,
};
use crate::{
    api::{Definition, HookSpec, HookState, HookStatus, READ_AND_WRITE, State},
    job::Step,
    scan::observe::{Observed, Read},
    text,
};

/// The hooks for an occasion and the warnings about them, or the reason why they are unknown.
pub fn select(
    seen: &Observed,
    listed: &Result<Vec<Definition<HookSpec>>, String>,
    occasion: Occasion,
) -> Result<(Groups, Vec<Action>), String> {
    let (groups, warnings) = hook_order::select(seen.scan, listed.as_ref()?, occasion)?;
    let warn = |note| Action::Warn("InvalidHook", note);
    Ok((groups, warnings.into_iter().map(warn).collect()))
}

/// Stores which hooks will run, so that a later change of the hooks does not affect this Scan.
pub fn choose(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let listed = answer(seen.answers.hooks.as_ref(), || Read::Hooks)?;
    let selected = select(seen, listed, Occasion::Success);
    let (mut groups, mut actions) = selected.map_err(|problem| missing(seen, waiting, &problem))?;
    if seen.scan.state() != State::ParseCompleted {
        groups = hook_order::migrate(seen.scan, groups);
    }
    let status = json!({"state": State::HookProcessing, "orderedHookStatuses": groups});
    actions.push(Action::SetStatus(status));
    Ok(actions)
}

/// Works on the first unfinished group. Its outcome is stored before the next group starts.
pub fn run(seen: &Observed, waiting: &mut Waiting, occasion: Occasion) -> Decided {
    let stored = seen.scan.hook_groups();
    let mut first_failure = seen.scan.stored().error_description.clone();
    let index = match (hook_order::progress(stored, occasion), occasion) {
        (Progress::Working(index), _) => index,
        (_, Occasion::Failure) => return Err(Decision::Wait),
        (Progress::Complete, _) => {
            let status = json!({"state": State::Done, "finishedAt": Time(waiting.now.time)});
            return Ok(vec![Action::SetStatus(status), Action::ReportDone]);
        }
        (Progress::Failed, _) => {
            let failed = seen
                .scan
                .hooks()
                .find(|it| it.state != HookState::Completed);
            let name = failed.map_or("", |hook| &hook.hook_name);
            let reason = first_failure.unwrap_or(format!("hook {name} failed"));
            return Err(Decision::Fail(reason));
        }
    };

    let (mut groups, mut actions) = (stored.to_vec(), Vec::new());
    let has_failed = |hook: &HookStatus| hook.state == HookState::Failed;
    let may_start = occasion == Occasion::Failure || !groups[index].iter().any(has_failed);
    for hook in groups[index].iter_mut().filter(|hook| hook.is_unfinished()) {
        match update(seen, waiting, hook, may_start) {
            Ok(()) | Err(Decision::Wait) => {}
            Err(Decision::Fail(reason)) => {
                hook.state = HookState::Failed;
                first_failure.get_or_insert(text::quotable(&reason));
                actions.push(Action::Warn("HookFailed", reason));
            }
            // The status is stored once, when no hook of the group needs another call.
            Err(call) => return Err(call),
        }
    }
    if groups == stored {
        return Err(Decision::Wait);
    }
    let mut status = json!({"orderedHookStatuses": groups, "errorDescription": first_failure});
    let has_written = |hook: &&HookStatus| {
        hook.kind == READ_AND_WRITE && hook.job_name.is_some() && !hook.is_unfinished()
    };
    for hook in groups[index].iter().filter(has_written) {
        let counts = seen.scan.stored().findings.as_ref();
        // A hook that has failed may have changed the findings and not their counts.
        if has_failed(hook) || counts.is_some_and(|it| it.has_old_categories()) {
            actions.extend(count_again(seen, &mut status)?);
        }
        if hook.state == HookState::Completed {
            // The hook may have removed secrets from the findings, which the backup still has.
            actions.push(Action::DeleteObject(seen.keys().backup(&hook.hook_name)));
        }
    }
    actions.push(Action::SetStatus(status));
    Ok(actions)
}

/// Puts the counts of the stored findings into a patch of the status, or returns a warning.
pub fn count_again(seen: &Observed, status: &mut Value) -> Decided<Option<Action>> {
    match answer(seen.answers.counts.as_ref(), || Read::Counts)? {
        Ok(counts) => {
            status["findings"] = counts.replacing(seen.scan.stored().findings.as_ref());
            Ok(None)
        }
        Err(problem) => {
            let note = format!("the findings could not be counted after a hook: {problem}");
            Ok(Some(Action::Warn("FindingsUnreadable", note)))
        }
    }
}

/// The Job counts for more than the stored state, which a hook can overwrite with an older one.
fn update(
    seen: &Observed,
    waiting: &mut Waiting,
    hook: &mut HookStatus,
    may_start: bool,
) -> Decided<()> {
    let step = Step::of(hook);
    match seen.job(&step) {
        Some(job) => hook.job_name = Some(job.name.clone()),
        None if hook.state != HookState::Pending => {}
        None if may_start => {
            launch::check_block(seen, waiting, &step)?;
            let actions = launch::launch(seen, waiting, &step)?;
            return Err(Decision::Act(step, actions));
        }
        None => {
            hook.state = HookState::Cancelled;
            return Ok(());
        }
    }
    hook.state = HookState::InProgress;
    follow(seen, waiting, &step)?;
    hook.state = HookState::Completed;
    Ok(())
}
