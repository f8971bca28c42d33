//! Upkeep, the TTL and deletion.

use super::*;
use crate::cascade::Cascade;

fn protected() -> Value {
    json!({"metadata": {"finalizers": ["flotilla/unrecorded"]}, "status": {"ready": 1}})
}

#[test]
fn a_job_is_released_once_its_start_is_stored_and_tidied_once_its_outcome_is() {
    let suspended = |state| Case::in_state(state).scan(json!({"spec": {"suspend": true}}));
    let (scanning, parsing) = (suspended("Scanning"), suspended("Parsing"));
    let annotated = |annotations| json!({"metadata": {"annotations": annotations}});
    let with_ttl: Value = changed(
        ended("Complete"),
        annotated(json!({"flotilla/ttl-seconds": "5"})),
    );
    let upstreams = annotated(json!({"flotilla/attempt": "0"}));
    let second = json!({"metadata": {"name": "second", "uid": "second", "annotations": {"flotilla/attempt": "2"}}});
    let replaced = parsing
        .job("parser", json!({}))
        .job("parser", changed(protected(), second));
    let uploading = scanning.job(
        "scanner",
        annotated(json!({"flotilla/upload-url": link(RAW, 100)})),
    );
    check([
        (
            "start not stored",
            suspended("Init").job("scanner", protected()),
            "wait",
        ),
        (
            "start stored",
            scanning.job("scanner", protected()),
            "wait; release scanner",
        ),
        (
            "released before",
            scanning
                .job("scanner", protected())
                .with(|seen| seen.memory.released.push("scanner".into())),
            "wait",
        ),
        (
            "the old attempt goes first",
            replaced,
            "wait; confirm, delete parser@7 Background",
        ),
        (
            "outcome not stored",
            scanning.job("scanner", with_ttl.clone()),
            "wait",
        ),
        (
            "outcome stored",
            parsing.job("scanner", with_ttl),
            "wait; patch scanner [{flotilla/ttl-seconds:null},{ttlSecondsAfterFinished:5}]",
        ),
        (
            "outlives its step",
            parsing.job("scanner", upstreams.clone()),
            "wait; confirm, delete scanner@7 Background",
        ),
        (
            "upstream's hook runs on",
            Case::in_state("Errored").job("hook", upstreams),
            "wait",
        ),
        ("upload URL fresh", uploading.at(49), "wait 1s"),
        (
            "upload URL half used",
            uploading.at(50),
            "wait; renew scanner out.xml",
        ),
    ]);
}

#[test]
fn links_are_renewed_at_half_their_life() {
    let links = json!({"findingDownloadLink": link(FINDINGS, 1000), "findingHeadLink": link(FINDINGS, 100)});
    let linked =
        |state| Case::in_state(state).scan(json!({"spec": {"suspend": true}, "status": links}));
    let renewed = "wait 1s; link out.xml findings.json";
    check([
        ("fresh", linked("Parsing").at(49), "wait 1s"),
        ("the shortest counts", linked("Parsing").at(50), renewed),
        (
            "at the end only downloads count",
            linked("Done").at(50),
            "wait 450s",
        ),
        ("download half used", linked("Done").at(500), renewed),
    ]);
}

#[test]
fn a_scan_expires_a_ttl_after_the_last_of_its_cascade() {
    let ttl = json!({"spec": {"ttlSecondsAfterFinished": 60}, "status": {"finishedAt": time(0)}});
    let done = Case::in_state("Done").scan(ttl);
    let below = |cascade: fn() -> Result<Cascade, Failure>| {
        done.with(move |seen| seen.answers.cascade = Some(cascade()))
    };
    let later = below(|| Ok(Cascade::Finished(Some(time(30)))));
    check([
        (
            "no TTL",
            done.scan(json!({"spec": {"ttlSecondsAfterFinished": null}}))
                .at(999),
            "wait",
        ),
        ("last second", done.at(59), "wait 1s"),
        ("expired", done.at(60), "read Cascade"),
        (
            "its schedule has not recorded it",
            done.at(60)
                .with(|seen| seen.unrecorded_until = Some(time(61))),
            "wait 2s",
        ),
        (
            "and never does",
            done.at(61)
                .with(|seen| seen.unrecorded_until = Some(time(61))),
            "read Cascade",
        ),
        (
            "just written",
            done.at(60).with(|seen| seen.has_written = true),
            "wait 0s",
        ),
        (
            "no cascade",
            below(|| Ok(Cascade::Finished(None))).at(60),
            "wait; delete the Scan",
        ),
        (
            "cascade runs",
            below(|| Ok(Cascade::Running)).at(60),
            "wait 600s; inform ExpiryDelayed",
        ),
        ("cascade unknown", below(|| Err(outage())).at(60), "wait"),
        ("cascade's last second", later.at(89), "wait 1s"),
        ("cascade expired", later.at(90), "wait; delete the Scan"),
    ]);
}

#[test]
fn deletion_stops_the_jobs_then_removes_the_objects_then_the_finalizer() {
    let delete = |case: Case, finalizers| {
        case.scan(json!({"metadata": {"deletionTimestamp": time(0), "finalizers": finalizers}}))
    };
    let deleted = delete(Case::in_state("Scanning"), json!([FINALIZER, "other"]));
    // The server has the Jobs that were added so far, and the watch has none of them.
    let listed = |case: Case| {
        case.with(|seen| seen.answers.labelled_jobs = Some(Ok(std::mem::take(&mut seen.jobs))))
    };
    let stopping = listed(deleted.job(
        "scanner",
        json!({"metadata": {"deletionTimestamp": time(0)}}),
    ));
    let upstreams = json!({"metadata": {"annotations": {"flotilla/attempt": "0"}}});
    let pager = json!({"hookName": "p", "state": "Pending", "priority": 0, "type": "OnFailure"});
    let removed = "wait; remove failed-container.log, remove out.xml, remove findings.json, finalizers [other]";
    check([
        ("not ours", delete(Case::new(), json!(["other"])), "wait"),
        ("ours", deleted.clone(), "read LabelledJobs"),
        (
            "list failed",
            deleted.with(|seen| seen.answers.labelled_jobs = Some(Err(outage()))),
            "wait",
        ),
        (
            "Job runs",
            listed(deleted.job("scanner", protected())),
            "wait 10s; release scanner, delete scanner@any Foreground",
        ),
        (
            "upstream's Job runs",
            listed(deleted.clone()).job("scanner", upstreams),
            "wait 10s; delete scanner@any Foreground",
        ),
        ("Job is stopping", stopping.at(299), "wait 1s"),
        ("Job never stops", stopping.at(300), removed),
        (
            "Job ended",
            listed(deleted.ended("scanner", "Complete")),
            removed,
        ),
        (
            "never started",
            listed(delete(Case::new(), json!(["s3.storage.securecodebox.io"]))),
            "wait; finalizers []",
        ),
        (
            "a hook's backup",
            listed(delete(
                hooks::hooks("Errored", "writer=Failed"),
                json!([FINALIZER, "other"]),
            )),
            &removed.replace("wait;", "wait; remove backup,"),
        ),
        (
            "placeholders",
            listed(deleted.scan(json!({"status": {"orderedHookStatuses": [[pager]]}}))),
            "wait; remove out.xml.placeholder, remove findings.json.placeholder, remove failed-container.log, remove out.xml, remove findings.json, finalizers [other]",
        ),
    ]);
}
