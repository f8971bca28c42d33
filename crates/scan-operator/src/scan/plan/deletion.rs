//! The Scan's finalizer. On deletion the Jobs are stopped first, then the objects are deleted.

use std::{sync::Arc, time::Duration};

use ctrl_common::Meta;
use jiff::SignedDuration;
use kube::{ResourceExt, api::DeleteParams};

use super::{Action, Waiting, retry};
use crate::{
    api::{ON_FAILURE, READ_AND_WRITE, Scan},
    job::view::JobView,
    s3,
    scan::observe::{Observed, Read},
};

const FINALIZER: &str = "s3.storage.securecodebox.io/scan-files";
const OLD_FINALIZER: &str = "s3.storage.securecodebox.io";
/// A pod on a node that is down may never be confirmed gone.
const STOP_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

fn other_finalizers(scan: &Scan) -> Vec<String> {
    let mut finalizers = scan.finalizers().to_vec();
    finalizers.retain(|finalizer| finalizer != FINALIZER && finalizer != OLD_FINALIZER);
    finalizers
}

pub fn add_finalizer(scan: &Scan) -> Option<Action> {
    (!scan.has_finalizer(FINALIZER) || scan.has_finalizer(OLD_FINALIZER))
        .then(|| Action::SetFinalizers([other_finalizers(scan), vec![FINALIZER.into()]].concat()))
}

/// Adds the actions for a deleted Scan to `waiting`, or returns the read that they need first.
pub fn clean_up(seen: &Observed, waiting: &mut Waiting) -> Option<Read> {
    let (scan, others) = (&*seen.scan, other_finalizers(seen.scan));
    let listed = match &seen.answers.labelled_jobs {
        _ if others.len() == scan.finalizers().len() => return None,
        // The watch may not have shown our newest Job yet.
        None => return Some(Read::LabelledJobs),
        Some(listed) => listed.as_ref().ok()?,
    };
    let jobs = own_jobs(seen, listed);
    let protected = jobs.iter().filter(|job| job.is_protected);
    let mut actions = Vec::from_iter(protected.map(|&job| Action::ReleaseJob(job.clone())));
    let mut may_upload = false;
    for &job in jobs.iter().filter(|job| job.end.is_none()) {
        if let Some(deleted) = job.deleted {
            may_upload |= !waiting.has_come(deleted.checked_add(STOP_TIMEOUT).unwrap_or(deleted));
        } else {
            // In the foreground, the Job stays until its pods are gone.
            let params = DeleteParams::foreground().preconditions(job.preconditions(None));
            actions.push(Action::DeleteJob(job.clone(), params));
            may_upload = true;
        }
    }
    if may_upload {
        waiting.wake_in(Duration::from_secs(10));
        waiting.actions.push(actions);
        return None;
    }

    if has_placeholders(scan) || scan.stored().raw_result_file.is_some() || !jobs.is_empty() {
        let keys = seen.keys();
        if keys.raw == keys.findings {
            // A move of the result may have got as far as the copy.
            let copy = s3::new_raw_key(scan, &seen.settings.store);
            actions.push(Action::DeleteObject(copy));
        }
        let objects = extra_objects(seen)
            .into_iter()
            .chain([keys.raw, keys.findings]);
        actions.extend(objects.map(Action::DeleteObject));
    }
    actions.push(Action::SetFinalizers(others));
    waiting.actions.push(actions);
    None
}

/// The Jobs that were `listed` by our label, and upstream's, which lack it.
pub fn own_jobs<'a>(seen: &'a Observed, listed: &'a [Arc<JobView>]) -> Vec<&'a Arc<JobView>> {
    let upstreams = seen.jobs.iter().filter(|job| job.attempt == 0);
    Vec::from_iter(listed.iter().chain(upstreams))
}

/// The keys of the objects that the Scan may have beside its result and its findings.
pub fn extra_objects(seen: &Observed) -> Vec<String> {
    let keys = seen.keys();
    let writers = seen.scan.hooks().filter(|hook| hook.kind == READ_AND_WRITE);
    let mut objects = Vec::from_iter(writers.map(|hook| keys.backup(&hook.hook_name)));
    if has_placeholders(seen.scan) {
        let placeholders = keys.placeholders();
        objects.extend([placeholders.raw, placeholders.findings]);
    }
    objects.extend(retry::is_reparsing(seen.scan).then(|| keys.before_retry()));
    objects.push(keys.log());
    objects
}

fn has_placeholders(scan: &Scan) -> bool {
    scan.hooks().any(|hook| hook.kind == ON_FAILURE)
}
