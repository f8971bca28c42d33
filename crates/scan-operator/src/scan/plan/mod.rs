//! Decides what to do next for a Scan, from what has been observed and from the clock.
//!
//! Most functions here return [`Decided`]. Its second case is no error: it is the
//! decision that is made in place of going on, such as to read a definition first.

mod deletion;
mod follow;
mod hook_order;
mod hooks;
mod launch;
mod logs;
mod retry;
mod start;
#[cfg(test)]
mod tests;
mod upkeep;
mod waiting;

use std::{sync::Arc, time::Duration};

use ctrl_common::{Failure, Meta};
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::Time};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use self::{follow::follow, hook_order::Occasion};
pub use self::{
    logs::{Log, Run},
    waiting::{Now, Wait, Waiting},
};
use super::observe::{Block, Observed, Read};
use crate::{
    api::{HookState, ParseDefinition, Scan, State},
    job::{Step, accounts::Account, view::JobView},
    s3::{self, Keys, Method, Presence},
    text,
};

/// The pause after a refusal, whose end no watch reports.
const ASK_AGAIN: Duration = Duration::from_secs(5);

pub enum Plan {
    /// Make this call to the API server or to S3, then plan again.
    Read(Read),
    /// Take these actions in order until one meets a block, then plan again. A block holds up
    /// only the step that is named here, or else the whole Scan.
    Act(Option<Step>, Vec<Action>),
    /// The Scan can go no further for now.
    Wait(Waiting),
}

pub enum Action {
    /// Merges these fields into the status. `findings` is the parser's, and is among them only
    /// where it would otherwise be wrong.
    SetStatus(Value),
    /// Like `SetStatus`, and also stores newly signed links to these keys.
    SetLinks(Keys, Value),
    SetFinalizers(Vec<String>),
    AddAnnotation(&'static str),
    RemoveAnnotation(&'static str),
    /// Stores the end of this log with the Scan's files, and links to it.
    KeepLog(Log),
    /// Stores a newly signed link to the kept log.
    LinkLog,
    DeleteScan,
    DeleteCascaded(Arc<Scan>),
    /// Goes on only if the server has the version of the Scan that the plan was made for.
    ConfirmScan,
    /// Goes on only if the server still has this other Scan, and is not deleting it.
    ConfirmOriginal(Arc<Scan>),
    /// Goes on only if the Scan has a slot in the queue. Otherwise the Scan joins the line.
    RequestSlot,
    /// Goes on only if S3 answers a request for this key.
    CheckS3(String),
    /// Leaves the step alone for the rest of this reconcile.
    SkipStep,
    EnsureAccount(&'static Account),
    Mirror(Box<ParseDefinition>),
    CreateJob(Box<NewJob>),
    PatchJob(Arc<JobView>, Value),
    RenewUploadUrl(Arc<JobView>, String),
    /// Removes our finalizer from the Job.
    ReleaseJob(Arc<JobView>),
    DeleteJob(Arc<JobView>, DeleteParams),
    PutObject(String, &'static str),
    /// Copies from the first key to the second.
    CopyObject(String, String),
    /// Like `CopyObject`, but only warns if the store refuses to copy.
    BackUp(String, String),
    DeleteObject(String),
    Inform(&'static str, String),
    Warn(&'static str, String),
    ReportStarted,
    ReportDone,
    ReportErrored(String),
}

pub struct NewJob {
    pub step: Step,
    pub attempt: u32,
    /// The Job lacks only its name and its URLs.
    pub job: Job,
    /// The URLs to sign for the Job, in the order of its arguments.
    pub urls: Vec<(Method, String)>,
    pub url_life: Duration,
}

pub enum Decision {
    Read(Read),
    Act(Step, Vec<Action>),
    /// A watch or a timer will wake the Scan.
    Wait,
    /// The step can never succeed, for this reason.
    Fail(String),
}

type Decided<T = Vec<Action>> = Result<T, Decision>;

pub fn plan(seen: &Observed, now: Now) -> Plan {
    let mut waiting = Waiting::new(now, seen.memory.waits.clone());
    let wanted = if seen.scan.is_deleted() {
        deletion::clean_up(seen, &mut waiting)
    } else if seen.has_changed_shard() {
        // The watch brings the Scan to the replica that holds its new shard.
        None
    } else if let Some(plan) = next_calls(seen, &mut waiting) {
        return plan;
    } else {
        // A Scan keeps its slot after a failed call. The next in line would fail too, and each swap
        // would reset the backoff.
        let is_held_up = seen.has_met(&Block::NoSlot) || seen.has_met(&Block::Outdated);
        waiting.keeps_place = is_held_up || seen.failure.is_some();
        upkeep::upkeep(seen, &mut waiting)
    };
    wanted.map_or(Plan::Wait(waiting), Plan::Read)
}

/// The calls that bring the Scan closer to its end, unless it must wait.
fn next_calls(seen: &Observed, waiting: &mut Waiting) -> Option<Plan> {
    match advance(seen, waiting) {
        Ok(actions) => Some(Plan::Act(None, actions)),
        Err(Decision::Read(read)) => Some(Plan::Read(read)),
        Err(Decision::Act(step, actions)) => Some(Plan::Act(Some(step), actions)),
        Err(Decision::Fail(reason)) => fail(seen, &reason, waiting.now),
        Err(Decision::Wait) => None,
    }
}

/// The actions that store the Scan's next status.
fn advance(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let scan = &*seen.scan;
    match scan.state() {
        _ if seen.block(None).is_some() => Err(Decision::Wait),
        State::Errored if retry::is_reparsing(scan) => retry::put_back(seen),
        State::Errored if !scan.is_at_rest() => hooks::run(seen, waiting, Occasion::Failure),
        _ if retry::is_requested(scan) => retry::retry(seen, waiting),
        State::Done | State::Errored => Err(Decision::Wait),
        _ if scan.spec.suspend => Err(Decision::Wait),
        State::Init => start::start(seen, waiting),
        State::Scanning => await_scanner(seen, waiting),
        State::ScanCompleted => start_parser(seen, waiting),
        State::Parsing => await_parser(seen, waiting),
        State::ParseCompleted
        | State::ReadAndWriteHookProcessing
        | State::ReadAndWriteHookCompleted
        | State::ReadOnlyHookProcessing => hooks::choose(seen, waiting),
        State::HookProcessing => hooks::run(seen, waiting, Occasion::Success),
        State::Unknown => Err(Decision::Fail(format!(
            "status.state was set to {}, which is no state of a Scan",
            scan.stored().state.as_deref().unwrap_or_default()
        ))),
    }
}

fn await_scanner(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let job = &follow(seen, waiting, &Step::Scan)?.name;
    match presence(seen, &seen.keys().raw)? {
        Presence::Present => Ok(vec![Action::SetStatus(
            json!({"state": State::ScanCompleted}),
        )]),
        Presence::Absent => Err(Decision::Fail(format!(
            "Job {job} succeeded, but the scanner's result is not in the store: see the log of its lurker"
        ))),
        Presence::Denied => {
            let cause = "it denies reading the scanner's result";
            Err(refused(seen, waiting, s3::USE, cause))
        }
    }
}

fn start_parser(seen: &Observed, waiting: &mut Waiting) -> Decided {
    if seen.job(&Step::Parse).is_some() {
        return Ok(vec![Action::SetStatus(json!({"state": State::Parsing}))]);
    }
    launch::check_block(seen, waiting, &Step::Parse)?;
    let actions = match move_raw_result(seen) {
        Some(actions) => actions,
        None => launch::launch(seen, waiting, &Step::Parse)?,
    };
    Err(Decision::Act(Step::Parse, actions))
}

/// Moves a result that lies where the parser will write. Upstream's operator and our first
/// release have a result named `findings.json` uploaded there.
fn move_raw_result(seen: &Observed) -> Option<Vec<Action>> {
    let mut keys = seen.keys();
    let old = (keys.raw == keys.findings).then(|| keys.raw.clone())?;
    keys.raw = s3::new_raw_key(seen.scan, &seen.settings.store);
    (keys.raw != old).then(|| {
        vec![
            Action::ConfirmScan,
            Action::CopyObject(old.clone(), keys.raw.clone()),
            Action::SetLinks(keys, json!({})),
            Action::DeleteObject(old),
        ]
    })
}

fn await_parser(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let (job, keys) = (&follow(seen, waiting, &Step::Parse)?.name, seen.keys());
    match presence(seen, &keys.findings)? {
        Presence::Present if retry::is_reparsing(seen.scan) => Ok(retry::discard_earlier(seen)),
        Presence::Present => Ok(vec![Action::SetStatus(
            json!({"state": State::ParseCompleted}),
        )]),
        // S3 can deny a missing object too. The result exists, so a denial of it is a real one.
        Presence::Denied if presence(seen, &keys.raw)? == Presence::Denied => {
            let cause = "it denies reading the findings";
            Err(refused(seen, waiting, s3::USE, cause))
        }
        _ => Err(Decision::Fail(format!(
            "Job {job} succeeded, but the parser uploaded no findings: see its log"
        ))),
    }
}

/// Ends the Scan as Errored, and lists the hooks that follow a failure.
fn fail(seen: &Observed, reason: &str, now: Now) -> Option<Plan> {
    let Some(listed) = &seen.answers.hooks else {
        return Some(Plan::Read(Read::Hooks));
    };
    let selected = hooks::select(seen, listed.as_ref().ok()?, Occasion::Failure);
    let (on_failure, mut actions) = selected.unwrap_or_default();
    let mut groups = seen.scan.hook_groups().to_vec();
    for hook in groups.iter_mut().flatten().filter(|it| it.is_unfinished()) {
        hook.state = HookState::Cancelled;
    }
    groups.extend(on_failure);
    // A list, even an empty one, tells that the Scan got past its parser.
    let has_parsed = (State::ParseCompleted..=State::HookProcessing).contains(&seen.scan.state());
    let reason = text::quotable(reason);
    actions.push(Action::SetStatus(json!({
        "state": State::Errored,
        "errorDescription": reason,
        "finishedAt": Time(now.time),
        "orderedHookStatuses": Some(groups).filter(|groups| has_parsed || !groups.is_empty()),
    })));
    actions.push(Action::ReportErrored(reason));
    Some(Plan::Act(None, actions))
}

/// Asks for a read that has not been made. After one that failed, the reconcile is retried.
fn answer<T>(answer: Option<&Result<T, Failure>>, read: impl FnOnce() -> Read) -> Decided<&T> {
    let answer = answer.ok_or_else(|| Decision::Read(read()))?;
    answer.as_ref().map_err(|_| Decision::Wait)
}

fn presence(seen: &Observed, key: &str) -> Decided<Presence> {
    answer(seen.answers.objects.get(key), || Read::Object(key.into())).copied()
}

/// Waits a little for a missing definition, since a chart's objects arrive in any order.
fn missing(seen: &Observed, waiting: &mut Waiting, problem: &str) -> Decision {
    let limit = seen.settings.flags.definition_timeout;
    match waiting.has_waited(Wait::Definition(problem.into()), limit) {
        true => Decision::Fail(problem.into()),
        false => waiting.poll(Duration::from_secs(1), "Waiting", problem),
    }
}

/// Tries a forbidden call again, for as long as an administrator may take to notice.
fn refused(seen: &Observed, waiting: &mut Waiting, call: &'static str, cause: &str) -> Decision {
    let problem = format!("could not {call}: {cause}");
    let wait = Wait::Permission(call, seen.scan.state());
    match waiting.has_waited(wait, seen.settings.flags.start_timeout) {
        true => Decision::Fail(problem),
        false => waiting.poll(ASK_AGAIN, "Refused", &problem),
    }
}
