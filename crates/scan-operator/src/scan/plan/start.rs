//! From a new Scan to its scanner's Job.

use std::{collections::BTreeMap, time::Duration};

use kube::ResourceExt;
use serde_json::json;

use super::{Action, Decided, Decision, Wait, Waiting, answer, deletion, launch, missing, refused};
use crate::{
    api::{ScanSpec, ScanTypeDefinition, State, label},
    job::{
        Step, accounts,
        guard::{Denial, Guard},
        shape::scanner::{self, ResultFile},
    },
    s3::{Keys, Method},
    scan::observe::{Block, CHECK_SECRET, Observed, Read},
};

/// Each Secret costs a request, and one Scan must not keep a worker from the others.
const MOST_SECRETS: usize = 100;
/// No watch reports that a Secret has appeared.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

pub fn start(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let status = seen.scan.stored();
    if seen.job(&Step::Scan).is_some() {
        let mut actions = Vec::new();
        if status.raw_result_type.is_none() {
            // Upstream's operator can create the Job and lose the status.
            prepare(seen, scan_type(seen, waiting)?, &mut actions)?;
        }
        actions.push(Action::SetStatus(json!({"state": State::Scanning})));
        actions.push(Action::ReportStarted);
        return Ok(actions);
    }
    if let Some(original) = &seen.original {
        // A hook that runs again makes all its Scans again, and only the missing ones are wanted.
        let note = format!(
            "the Scan was deleted, as it duplicates Scan {}",
            original.name_any()
        );
        waiting.actions.push(vec![
            Action::ConfirmOriginal(original.clone()),
            Action::DeleteScan,
            Action::Inform("Duplicate", note),
        ]);
        return Err(Decision::Wait);
    }
    if seen.has_met(&Block::NoSlot) && status.state.as_deref().is_none_or(str::is_empty) {
        let note = "waiting for a slot under the limits in the operator's ConfigMap";
        let status = Action::SetStatus(json!({"state": State::Init}));
        return Ok(vec![status, Action::Inform("Queued", note.into())]);
    }
    launch::check_block(seen, waiting, &Step::Scan)?;

    let mut actions = Vec::new();
    let priority = seen.scan.labels().get(label::PRIORITY);
    if priority.is_some_and(|text| text.parse::<i64>().is_err()) {
        let note = format!("{} is not a whole number, and counts as 0", label::PRIORITY);
        actions.push(Action::Warn("InvalidPriority", note));
    }
    actions.push(Action::RequestSlot);
    // A Scan that is marked as queued was checked before it joined the line. Its type is not read
    // again until it has a slot.
    if !(seen.is_in_line && status.state.is_some()) {
        create_job(seen, waiting, &mut actions)?;
    }
    Err(Decision::Act(Step::Scan, actions))
}

fn create_job(seen: &Observed, waiting: &mut Waiting, actions: &mut Vec<Action>) -> Decided<()> {
    let kind = scan_type(seen, waiting)?;
    let spec = allowed_spec(seen, waiting, kind)?;
    let job = scanner::job(&seen.builder(), &spec, kind).map_err(Decision::Fail)?;
    actions.extend(launch::check_s3(seen));
    actions.push(Action::EnsureAccount(&accounts::LURKER));
    let urls = vec![(Method::Put, prepare(seen, kind, actions)?.raw)];
    actions.push(launch::create(seen, Step::Scan, job, urls));

    let scanner = kind.spec.pod().and_then(|pod| pod.containers.first());
    if scanner.is_some_and(|it| it.args.as_ref().is_some_and(|args| !args.is_empty())) {
        let name = kind.name();
        let note = format!("the args of scan type {name} are ignored: put them in its command");
        actions.push(Action::Warn("ArgsIgnored", note));
    }
    Ok(())
}

fn scan_type<'a>(seen: &'a Observed, waiting: &mut Waiting) -> Decided<&'a ScanTypeDefinition> {
    let found = answer(seen.answers.scan_type.as_ref(), || Read::ScanType)?;
    found.as_ref().map_err(|why| missing(seen, waiting, why))
}

/// The Scan's spec as `--scan-overrides` lets it into a Job of this type.
fn allowed_spec(
    seen: &Observed,
    waiting: &mut Waiting,
    kind: &ScanTypeDefinition,
) -> Decided<ScanSpec> {
    let flags = &seen.settings.flags;
    let guard = Guard::new(flags.scan_overrides, &seen.scan.spec, kind);
    let names = guard.secrets();
    let secrets = match names.len() {
        0 => &BTreeMap::new(),
        1..=MOST_SECRETS => answer(seen.answers.secrets.as_ref(), || Read::Secrets(names))?
            .as_ref()
            .map_err(|cause| refused(seen, waiting, CHECK_SECRET, cause))?,
        count => {
            return Err(Decision::Fail(format!(
                "the Scan and its type name {count} Secrets, and the operator checks at most {MOST_SECRETS}"
            )));
        }
    };
    guard.review(secrets).map_err(|denial| match denial {
        Denial::Waiting(problem) if !waiting.has_waited(Wait::Secret, flags.start_timeout) => {
            waiting.poll(LOOK_AGAIN, "Waiting", &problem)
        }
        Denial::Waiting(reason) | Denial::Refused(reason) => Decision::Fail(reason),
    })
}

/// Stores what a deletion needs to find the objects, before anything can be uploaded. Returns
/// their keys.
fn prepare(seen: &Observed, kind: &ScanTypeDefinition, actions: &mut Vec<Action>) -> Decided<Keys> {
    let result = ResultFile::of(kind).map_err(Decision::Fail)?;
    actions.extend(deletion::add_finalizer(seen.scan));
    let stored = seen.scan.stored();
    let same_file = stored.raw_result_file.as_deref() == Some(result.name);
    if same_file && stored.raw_result_type.as_deref() == Some(result.format) {
        return Ok(seen.keys());
    }
    let mut prepared = seen.scan.clone();
    let status = prepared.status.get_or_insert_default();
    status.raw_result_file = Some(result.name.to_owned());
    status.raw_result_download_link.take_if(|_| !same_file);
    let keys = Keys::of(&prepared, &seen.settings.store);
    let status =
        json!({"state": State::Init, "rawResultType": result.format, "rawResultFile": result.name});
    actions.push(Action::SetLinks(keys.clone(), status));
    Ok(keys)
}
