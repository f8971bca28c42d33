//! What goes on in every state: Jobs that are no longer needed, URLs that age, and the Scan's TTL.

use std::{sync::Arc, time::Duration};

use ctrl_common::Meta;
use jiff::SignedDuration;
use kube::api::DeleteParams;
use serde_json::json;

use super::{Action, Waiting, retry};
use crate::{
    api::{HookState, HookStatus, Scan, State, annotation},
    cascade::Cascade,
    job::{Step, view::JobView},
    s3::{self, Validity},
    scan::observe::{Observed, Read},
};

/// The percentage of its life after which a URL is signed again.
const RENEW: i32 = 50;
/// The watch wakes a Scan sooner when its cascade ends, unless it never saw the cascaded Scan.
const RECHECK_CASCADE: Duration = Duration::from_secs(600);
/// Nothing wakes a Scan when its schedule has recorded it.
const RECHECK_SCHEDULE: Duration = Duration::from_secs(2);

/// Adds the upkeep to `waiting`, or returns the read that it needs first.
pub fn upkeep(seen: &Observed, waiting: &mut Waiting) -> Option<Read> {
    for job in &seen.jobs {
        let actions = tidy_job(seen, waiting, job);
        waiting.actions.push(actions);
    }
    let wanted = expire(seen, waiting);
    renew_links(seen, waiting);
    renew_log_link(seen, waiting);
    wanted
}

fn tidy_job(seen: &Observed, waiting: &mut Waiting, job: &Arc<JobView>) -> Vec<Action> {
    let attempts = || seen.jobs.iter().filter(|other| other.step == job.step);
    // If this Job vanished while the one that it replaces exists, that one would be replaced again.
    let replaces_one = attempts().any(|it| it.attempt < job.attempt && it.deleted.is_none());
    if job.is_protected && !replaces_one && is_recorded(seen.scan, &job.step) {
        // The watch brings the Job back, in the version that the writes below need.
        let is_due = !seen.memory.released.contains(&job.uid);
        return Vec::from_iter(is_due.then(|| Action::ReleaseJob(job.clone())));
    }
    let is_settled = is_settled(seen.scan, &job.step);
    let is_replaced = attempts().any(|other| other.attempt > job.attempt);
    // Upstream lets a failed hook's siblings run on. A scan Job would keep its slot for ever.
    let may_stop = job.attempt > 0 || job.step == Step::Scan;
    let uploads = job.step == Step::Scan && job.end.is_none();
    if job.deleted.is_some() {
        Vec::new()
    } else if is_replaced || (is_settled && job.end.is_none() && may_stop) {
        // After a restore of etcd, the watched Scan can be further along than the real one.
        // The version protects a Job that has finished meanwhile, and with it its logs.
        let only = job.preconditions(Some(job.version.clone()));
        let params = DeleteParams::background().preconditions(only);
        vec![Action::ConfirmScan, Action::DeleteJob(job.clone(), params)]
    } else if let Some(ttl) = job.held_ttl.filter(|_| is_settled) {
        let metadata = json!({"annotations": {annotation::HELD_TTL: null}});
        let patch = json!({"metadata": metadata, "spec": {"ttlSecondsAfterFinished": ttl}});
        vec![Action::PatchJob(job.clone(), patch)]
    } else if uploads
        && job
            .urls
            .is_some_and(|url| waiting.has_come(url.aged(RENEW)))
    {
        vec![Action::RenewUploadUrl(job.clone(), seen.keys().raw)]
    } else {
        Vec::new()
    }
}

/// Whether the Scan's status says that the step has begun, or that it never will.
fn is_recorded(scan: &Scan, step: &Step) -> bool {
    let is_pending =
        |hook: &HookStatus| Step::of(hook) == *step && hook.state == HookState::Pending;
    match step {
        Step::Scan => scan.state() >= State::Scanning,
        Step::Parse => scan.state() >= State::Parsing,
        Step::Hook(_) | Step::FailureHook(_) => {
            scan.state() >= State::HookProcessing && !scan.hooks().any(is_pending)
        }
    }
}

/// Whether the step's outcome is in the Scan's status, so that its Job is no longer needed.
fn is_settled(scan: &Scan, step: &Step) -> bool {
    let has_ended = |hook: &HookStatus| Step::of(hook) == *step && !hook.is_unfinished();
    match step {
        Step::Scan => scan.state() > State::Scanning,
        Step::Parse => scan.state() > State::Parsing,
        Step::Hook(_) => scan.state().is_finished() || scan.hooks().any(has_ended),
        Step::FailureHook(_) => scan.hooks().any(has_ended),
    }
}

/// Once the Scan has finished only the download links count, so that it causes few writes.
fn renew_links(seen: &Observed, waiting: &mut Waiting) {
    let status = seen.scan.stored();
    let head = status.finding_head_link.as_ref();
    let head = head.filter(|_| !seen.scan.is_at_rest());
    let links = status.finding_download_link.iter().chain(head);
    let due = links.filter_map(|link| Some(Validity::of(link)?.aged(RENEW)));
    if due.min().is_some_and(|due| waiting.has_come(due)) {
        waiting.act(Action::SetLinks(seen.keys(), json!({})));
        // The next plan sets the timer for the new links.
        waiting.wake_in(Duration::from_secs(1));
    }
}

fn renew_log_link(seen: &Observed, waiting: &mut Waiting) {
    let Some(link) = seen.scan.annotation(annotation::LOG_LINK) else {
        return;
    };
    if !s3::leads_to(link, &seen.keys().log(), &seen.settings.store) {
        // A cascaded Scan inherits its parent's annotations.
        waiting.act(Action::RemoveAnnotation(annotation::LOG_LINK));
    } else if Validity::of(link).is_some_and(|it| waiting.has_come(it.aged(RENEW))) {
        waiting.act(Action::LinkLog);
    }
}

fn expire(seen: &Observed, waiting: &mut Waiting) -> Option<Read> {
    let ttl = SignedDuration::from_secs(seen.scan.spec.ttl_seconds_after_finished?.into());
    let finished = seen.scan.finished_at().filter(|_| seen.scan.is_at_rest())?;
    if retry::is_requested(seen.scan) || !waiting.has_come(finished.checked_add(ttl).ok()?) {
        return None;
    }
    if seen.unrecorded_until > Some(waiting.now.time) {
        waiting.wake_in(RECHECK_SCHEDULE);
        return None;
    }
    match &seen.answers.cascade {
        // The next reconcile waits until the store has our last write. The Scans that the hooks
        // made arrive there before it.
        _ if seen.has_written => waiting.wake_in(Duration::ZERO),
        None => return Some(Read::Cascade),
        // The results of cascaded Scans go with this one, so they get the whole TTL too.
        Some(Ok(Cascade::Finished(latest))) => {
            if waiting.has_come(latest.unwrap_or(finished).checked_add(ttl).ok()?) {
                waiting.act(Action::DeleteScan);
            }
        }
        Some(Ok(Cascade::Running)) => {
            let note = "the TTL has passed, but cascaded Scans still run";
            waiting.act(Action::Inform("ExpiryDelayed", note.into()));
            waiting.wake_in(RECHECK_CASCADE);
        }
        Some(Err(_)) => {}
    }
    None
}
