//! Chooses a Scan's hooks, and takes them through their states.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{
    Action, Decided, Decision, Waiting, answer, follow,
    hook_order::{self, Groups, Occasion, Progress},
    launch, missing,
};
use crate::{
    api::{Definition, HookSpec, HookState, HookStatus, State},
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
    let status = json!({"orderedHookStatuses": groups, "errorDescription": first_failure});
    actions.push(Action::SetStatus(status));
    Ok(actions)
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
