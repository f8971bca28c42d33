//! From a new Scan to its Job.

use super::*;
use crate::{api::ScanTypeDefinition, job::guard::Found, scan::observe::CHECK_SECRET};

const CREATE: &str = "for the scanner: slot, check the store, account lurker, finalizers [ours], \
                      link out.xml findings.json, create #1 Put:out.xml";

fn typed(case: &Case, container: Value) -> Case {
    let spec = json!({
        "extractResults": {"type": "xml", "location": "/home/securecodebox/out.xml"},
        "jobTemplate": {"spec": {"template": {"spec": {"containers": [container]}}}},
    });
    let kind: ScanTypeDefinition = named("nmap", spec);
    case.with(move |seen| seen.answers.scan_type = Some(Ok(Ok(kind.clone()))))
}

fn ready(case: &Case) -> Case {
    typed(case, json!({"name": "nmap", "command": ["nmap"]}))
}

#[test]
fn the_finalizer_and_the_links_are_stored_before_the_job_is_created() {
    let new = Case::new();
    let missing = new.with(|seen| seen.answers.scan_type = Some(Ok(Err("no type".into()))));
    let missing = missing.waiting(Wait::Definition("no type".into()));
    let failed = new.with(|seen| {
        (seen.answers.scan_type, seen.failure) = (Some(Err(outage())), Some(outage()))
    });
    let old = json!({"metadata": {"finalizers": ["other", "s3.storage.securecodebox.io"]}});
    let with_args = json!({"name": "nmap", "command": ["nmap"], "args": ["-v"]});
    check([
        ("new", new.clone(), "read ScanType"),
        (
            "suspended",
            new.scan(json!({"spec": {"suspend": true}})),
            "wait",
        ),
        ("type found", ready(&new), CREATE),
        ("type unreadable", failed, "wait in place"),
        ("type missing", missing.at(9), "wait 1s; warn Waiting"),
        ("type missing too long", missing.at(10), "read Hooks"),
        (
            "and hooks known",
            missing.at(10).no_hooks(),
            "store Errored (no type), report",
        ),
        (
            "prepared before",
            ready(&Case::in_state("Init")),
            "for the scanner: slot, check the store, account lurker, create #1 Put:out.xml",
        ),
        (
            "old finalizer",
            ready(&new.scan(old)),
            &CREATE.replace("[ours]", "[other ours]"),
        ),
        (
            "args in the type",
            typed(&new, with_args),
            &format!("{CREATE}, warn ArgsIgnored"),
        ),
        (
            "Job exists",
            Case::in_state("Init").job("scanner", json!({})),
            "store Scanning, report",
        ),
        (
            "Job without a status",
            ready(&new).job("scanner", json!({})),
            "finalizers [ours], link out.xml findings.json, store Scanning, report",
        ),
    ]);
}

#[test]
fn a_duplicate_is_deleted_unless_it_has_started() {
    let duplicate = |case: Case| case.with(|seen| seen.original = Some(scan(json!({})).into()));
    check([
        (
            "new",
            duplicate(Case::new()),
            "wait; confirm the original, delete the Scan, inform Duplicate",
        ),
        (
            "Job exists",
            duplicate(Case::in_state("Init").job("scanner", json!({}))),
            "store Scanning, report",
        ),
    ]);
}

#[test]
fn a_scan_without_a_slot_is_marked_once_and_reads_nothing_while_it_waits() {
    let denied = |case: Case| case.block(Some(Step::Scan), || Block::NoSlot);
    let in_line = |case: Case| case.with(|seen| seen.is_in_line = true);
    let queued = Case::new().scan(json!({"status": {"state": "Init"}}));
    let priority = json!({"metadata": {"labels": {"flotilla/priority": "high"}}});
    check([
        ("denied", denied(Case::new()), "store Init, inform Queued"),
        ("denied again", denied(queued.clone()), "wait in place"),
        (
            "woken in line",
            in_line(queued.clone()),
            "for the scanner: slot",
        ),
        (
            "lined up by a restart, unchecked",
            in_line(Case::new()),
            "read ScanType",
        ),
        ("admitted", queued.clone(), "read ScanType"),
        (
            "bad priority",
            in_line(queued.scan(priority)),
            "for the scanner: warn InvalidPriority, slot",
        ),
        (
            "status outdated",
            denied(Case::new()).block(None, || Block::Outdated),
            "wait in place",
        ),
    ]);
}

#[test]
fn secrets_are_read_only_if_named_and_waited_for_only_so_long() {
    let naming = |count: usize| {
        let from = |index| json!({"secretKeyRef": {"name": format!("s{index}"), "key": "k"}});
        let env = (0..count).map(|index| json!({"name": "A", "valueFrom": from(index)}));
        ready(&Case::new().scan(json!({"spec": {"env": Vec::from_iter(env)}}))).no_hooks()
    };
    let found = |found| {
        naming(1)
            .with(move |seen| seen.answers.secrets = Some(Ok(Ok([("s0".into(), found)].into()))))
    };
    let missing = found(Found::Missing).waiting(Wait::Secret);
    let forbidden = naming(1).with(|seen| seen.answers.secrets = Some(Ok(Err("no".into()))));
    let forbidden = forbidden.waiting(Wait::Permission(CHECK_SECRET, State::Init));
    assert!(matches!(naming(100).plan(), Plan::Read(Read::Secrets(names)) if names.len() == 100));
    check([
        ("one", naming(1), "read Secrets({s0})"),
        (
            "too many",
            naming(101),
            "store Errored (the Scan and its type name 101 Secrets, and the operator checks at most 100), report",
        ),
        ("ordinary", found(Found::Ordinary), CREATE),
        ("missing", missing.at(0), "wait 2s; warn Waiting"),
        (
            "missing, last second",
            missing.at(299),
            "wait 1s; warn Waiting",
        ),
        (
            "missing too long",
            missing.at(300),
            "store Errored (spec.env[0].valueFrom.secretKeyRef names Secret s0, which does not exist), report",
        ),
        ("forbidden", forbidden.at(0), "wait 5s; warn Refused"),
        (
            "forbidden too long",
            forbidden.at(300),
            "store Errored (could not check a Secret of the scan pod: no), report",
        ),
    ]);
}

#[test]
fn a_refused_job_gives_up_its_place_and_a_failed_call_keeps_it() {
    let met = |block| {
        Case::in_state("Init")
            .no_hooks()
            .block(Some(Step::Scan), block)
    };
    let wait = Wait::Permission("create the Job", State::Init);
    let forbidden = met(|| Block::JobRejected(403, "no".into())).waiting(wait.clone());
    let quota = met(|| Block::JobRejected(403, "exceeded quota: x".into())).waiting(wait);
    check([
        (
            "failed call",
            met(|| Block::Paused).with(|seen| seen.failure = Some(outage())),
            "wait in place",
        ),
        ("outdated", met(|| Block::Outdated), "wait in place"),
        (
            "account",
            met(|| Block::AccountForbidden("no".into())),
            "wait 5s; warn Refused",
        ),
        ("forbidden", forbidden.at(299), "wait 1s; warn Refused"),
        (
            "forbidden too long",
            forbidden.at(300),
            "store Errored (could not create the Job: no), report",
        ),
        (
            "a quota has no limit",
            quota.at(9999),
            "wait 5s; warn QuotaExceeded",
        ),
        (
            "invalid",
            met(|| Block::JobRejected(422, "bad url?X-Amz-Signature=1".into())),
            "store Errored (the server rejected the Job of the scanner: bad url?…), report",
        ),
        (
            "no name",
            met(|| Block::NamesTaken),
            "store Errored (every name for the Job of the scanner is taken by another Job), report",
        ),
    ]);
}
