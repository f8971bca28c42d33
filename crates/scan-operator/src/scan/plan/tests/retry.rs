//! Retrying a finished Scan.

use super::{hooks::hooks, *};

const REFUSED: &str = "drop flotilla/retry, warn RetryRefused";

/// The server has the Jobs that the watch has, and the namespace has these hooks.
fn retried(case: &Case, from: &str, hooks: &'static [&'static str]) -> Case {
    let kind = |name: &str| {
        if name == "writer" {
            "ReadAndWrite"
        } else {
            "ReadOnly"
        }
    };
    let case = case.scan(json!({"metadata": {"annotations": {"flotilla/retry": from}}}));
    case.with(move |seen| {
        let defined = hooks
            .iter()
            .map(|name| named(name, json!({"type": kind(name)})));
        seen.answers.hooks = Some(Ok(Ok(defined.collect())));
        seen.answers.labelled_jobs = Some(Ok(seen.jobs.clone()));
    })
}

#[test]
fn a_retry_from_the_parser_needs_the_result_and_starts_afresh() {
    let parser = |case: Case| retried(&case, "parser", &[]);
    let failed = hooks("Errored", "writer=Failed pager=Completed").ended("scanner", "Complete");
    let scanned = failed.object(RAW, Ok(Presence::Present));
    let reparsing = |state| {
        Case::in_state(state)
            .scan(json!({"metadata": {"annotations": {"flotilla/reparsing": "true"}}}))
    };
    let expired =
        json!({"spec": {"ttlSecondsAfterFinished": 0}, "status": {"finishedAt": time(0)}});
    check([
        ("a typo", retried(&scanned, "scanner", &[]), REFUSED),
        (
            "no result",
            parser(failed.object(RAW, Ok(Presence::Absent))),
            REFUSED,
        ),
        (
            "store down",
            parser(failed.object(RAW, Err(outage()))),
            "wait",
        ),
        (
            "old Jobs go first, and the TTL waits",
            parser(scanned.ended("parser", "Complete").scan(expired)),
            "wait 1s; confirm, delete parser@any Background",
        ),
        (
            "the watch still has one",
            parser(scanned.clone()).ended("parser", "Complete"),
            "wait 1s; confirm",
        ),
        (
            "ready",
            parser(scanned),
            "confirm, remove backup, remove out.xml.placeholder, remove findings.json.placeholder, remove failed-container.log, store ScanCompleted, inform Retried",
        ),
        (
            "begun",
            parser(Case::in_state("ScanCompleted"))
                .object(FINDINGS, Ok(Presence::Present))
                .with(|seen| seen.has_written = true),
            "confirm, add flotilla/reparsing, copy findings.json backup-retry.json, remove findings.json, drop flotilla/retry",
        ),
        (
            "the new findings replace the old ones and their cascade",
            reparsing("Parsing")
                .ended("parser", "Complete")
                .object(FINDINGS, Ok(Presence::Present))
                .with(|seen| seen.cascaded.push(scan(json!({})).into())),
            "confirm, delete a cascaded Scan, remove backup-retry.json, drop flotilla/reparsing",
        ),
        (
            "the parser has failed",
            reparsing("Errored").object("scan-uid-1/backup-retry.json", Ok(Presence::Present)),
            "confirm, copy backup-retry.json findings.json, remove backup-retry.json, drop flotilla/reparsing",
        ),
        (
            "asked while the parser runs",
            parser(Case::in_state("ScanCompleted").job("parser", json!({}))),
            "drop flotilla/retry, inform AlreadyRunning",
        ),
        (
            "a hook for the failure comes first",
            parser(hooks("Errored", "pager=Pending")),
            "read Hook(pager)",
        ),
    ]);
}

#[test]
fn a_retry_from_the_hooks_repeats_only_what_has_not_completed() {
    let chat_failed = hooks("Errored", "writer=Completed chat=Failed");
    let both = |case: Case| retried(&case, "hooks", &["writer", "chat"]);
    let writer_failed = both(hooks("Errored", "writer=Failed chat=Cancelled"));
    let done = hooks("Done", "writer=Completed");
    let restarts = |states| {
        format!(
            "confirm, remove backup, remove failed-container.log, store HookProcessing {states}, inform Retried"
        )
    };
    check([
        (
            "the parser failed",
            both(hooks("Errored", "pager=Completed")),
            REFUSED,
        ),
        (
            "nothing left to run",
            retried(&done, "hooks", &["writer"]),
            REFUSED,
        ),
        (
            "a hook was added",
            both(done),
            &restarts("writer=Completed chat=Pending"),
        ),
        (
            "only the failed hook's Job goes",
            both(
                chat_failed
                    .ended("writer", "Complete")
                    .ended("chat", "Failed"),
            ),
            "wait 1s; confirm, delete chat@any Background",
        ),
        (
            "ready",
            both(chat_failed.clone()),
            &restarts("writer=Completed chat=Pending"),
        ),
        (
            "the failed hook was removed",
            retried(&chat_failed, "hooks", &["writer"]),
            &restarts("writer=Completed"),
        ),
        (
            "the findings may be changed",
            writer_failed.object(&BACKUP, Ok(Presence::Present)),
            "for hook writer: confirm, copy backup findings.json, remove backup",
        ),
        (
            "they are restored",
            writer_failed
                .object(&BACKUP, Ok(Presence::Absent))
                .counted("old"),
            &restarts("writer=Pending chat=Pending {old:1}"),
        ),
    ]);
}
