//! Each row gives a ScheduledScan, its Scans and a time, and expects a plan in words.

use super::*;
use crate::fixtures::{changed, scan};

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// It last ran at second 1000, and is due at 1100.
fn schedule(changes: Value) -> ScheduledScan {
    let base = json!({
        "metadata": {"namespace": "lab", "name": "s", "uid": "u", "creationTimestamp": time(0)},
        "spec": {"interval": "100s", "scanSpec": {"scanType": "nmap", "parameters": []}},
        "status": {"lastScheduleTime": time(1000)},
    });
    changed(base, changes)
}

fn run(name: &str, state: &str, changes: Value) -> Arc<Scan> {
    let base = json!({"metadata": {"name": name, "uid": name}, "status": {"state": state}});
    Arc::new(scan(changed(base, changes)))
}

fn marked(name: &str, state: &str, mark: &str) -> Arc<Scan> {
    run(
        name,
        state,
        json!({"metadata": {"annotations": {annotation::FOLLOWS: mark}}}),
    )
}

/// Answers each read that the plan asks for, and tells the reads and then the writes.
/// The cascade of a Scan named `parent` still runs, and that of `unknown` cannot be read.
fn planned(
    schedule: &ScheduledScan,
    children: &[Arc<Scan>],
    second: i64,
    is_current: bool,
) -> String {
    let mut seen = Observed {
        children: children.to_vec(),
        runs: Vec::from_iter(children.iter().map(|top| crate::run::Run {
            scans: vec![top.clone()],
        })),
        ..Observed::default()
    };
    let mut words = Vec::new();
    let plan = loop {
        let plan = plan(schedule, &seen, time(second));
        match plan.read {
            None => break plan,
            Some(Read::ScanSpec) => {
                words.push("confirm".into());
                seen.scan_spec = Some(Ok(is_current.then(|| json!({}))));
            }
            Some(Read::Children) => {
                words.push("list".into());
                seen.live_children = Some(Ok(children.to_vec()));
            }
            Some(Read::TypeHash) => {
                words.push("hash".into());
                seen.type_hash = Some(Ok("flotilla:new".into()));
            }
            Some(Read::Cascade(scan)) => {
                let cascade = match scan.id() {
                    "parent" => Ok(Cascade::Running),
                    "unknown" => Err(Failure::retry("list", "it is down")),
                    _ => Ok(Cascade::Finished(None)),
                };
                seen.cascades.insert(scan.id().into(), cascade);
            }
        }
    };
    words.extend(
        plan.findings
            .map(|findings| format!("categories {}", findings["categories"])),
    );
    for (verb, scans) in [
        ("unmark", plan.to_unmark),
        ("prune", plan.to_prune),
        ("replace", plan.to_replace),
    ] {
        words.extend(scans.iter().map(|scan| format!("{verb} {}", scan.id())));
    }
    words.extend(plan.blocked_by.map(|name| format!("blocked by {name}")));
    words.extend(plan.run.map(|run| match run {
        Run::Existing(name) => format!("adopt {name}"),
        Run::New(scan, second) => format!("create {}-{second}", scan.name_any()),
    }));
    words.extend(plan.status.map(|status| {
        let last = status["lastScheduleTime"].as_str();
        let last = last.map(|last| last.parse::<Timestamp>().unwrap().as_second());
        format!("store {}", json!([last, status["scanTypeHash"]]))
    }));
    words.extend(plan.is_retrigger.then(|| "retriggered".into()));
    words.extend(plan.wake.map(|delay| format!("wait {}s", delay.as_secs())));
    words.extend(
        plan.failure
            .map(|it| format!("fail {}", it.reason().unwrap_or("for now"))),
    );
    words.join(", ").replace('"', "")
}

#[test]
fn a_run_starts_once_when_it_is_due_and_its_policy_allows() {
    let spec = |spec| schedule(json!({"spec": spec}));
    let policy = |policy| spec(json!({"concurrencyPolicy": policy}));
    let hashed = |hash: Option<&str>| {
        schedule(
            json!({"spec": {"retriggerOnScanTypeChange": true}, "status": {"scanTypeHash": hash}}),
        )
    };
    let plain = || schedule(json!({}));
    let deleted = json!({"metadata": {"deletionTimestamp": time(0)}});
    let active = [
        run("a", "Parsing", json!({})),
        run("b", "Init", deleted.clone()),
    ];
    let unrecorded = [marked("a", "Parsing", &mark(&plain()))];
    let started = "confirm, list, create s-1100, store [1100,null]";
    let rows: [(_, _, &[_], _, _); _] = [
        ("last second", plain(), &[], 1099, "wait 1s"),
        ("due", plain(), &[], 1100, started),
        (
            "many slots missed",
            plain(),
            &[],
            5000,
            "confirm, list, create s-1100, store [5000,null]",
        ),
        (
            "far off",
            spec(json!({"interval": "1h"})),
            &[],
            1100,
            "wait 600s",
        ),
        ("suspended", spec(json!({"suspend": true})), &[], 1100, ""),
        ("deleted", schedule(deleted), &[], 1100, ""),
        (
            "not valid",
            spec(json!({"interval": "7d"})),
            &[],
            1100,
            "fail InvalidInterval",
        ),
        ("Allow", plain(), &active, 1100, started),
        (
            "Forbid",
            policy("Forbid"),
            &active,
            1100,
            "confirm, list, blocked by a, wait 30s",
        ),
        (
            "Replace",
            policy("Replace"),
            &active,
            1100,
            "confirm, list, replace a, create s-1100, store [1100,null]",
        ),
        (
            "status write lost",
            policy("Replace"),
            &unrecorded,
            1100,
            "confirm, list, adopt a, store [1100,null]",
        ),
        ("no hash yet", hashed(None), &[], 1050, "hash, wait 50s"),
        (
            "same hash",
            hashed(Some("flotilla:new")),
            &[],
            1050,
            "hash, wait 50s",
        ),
        (
            "upstream's hash",
            hashed(Some("123")),
            &[],
            1050,
            "hash, store [null,flotilla:new], wait 50s",
        ),
        (
            "type changed",
            hashed(Some("flotilla:old")),
            &[],
            1050,
            "hash, confirm, list, create s-1050, store [1050,flotilla:new], retriggered",
        ),
        (
            "changed and due",
            hashed(Some("flotilla:old")),
            &[],
            1100,
            "hash, confirm, list, create s-1100, store [1100,flotilla:new]",
        ),
    ];
    for (name, schedule, children, second, expected) in rows {
        assert_eq!(
            planned(&schedule, children, second, true),
            expected,
            "{name}"
        );
    }
    let outdated = planned(&plain(), &[marked("a", "Done", "old")], 1100, false);
    assert_eq!(outdated, "confirm, wait 30s");
}

#[test]
fn old_scans_are_summed_up_and_pruned() {
    let limits =
        json!({"suspend": true, "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0});
    let stored = json!({"findings": {"categories": {"old": 1}}});
    let schedule = schedule(json!({"spec": limits, "status": stored}));
    let done = |name| run(name, "Done", json!({"status": stored}));
    let other = json!({"status": {"findings": {"categories": {"new": 2}}}});
    let pager = json!({"hookName": "p", "state": "Pending", "priority": 0, "type": "OnFailure"});
    let paging = json!({"status": {"orderedHookStatuses": [[pager]]}});
    for (name, children, expected) in [
        ("at the limit", vec![done("a")], ""),
        (
            "over it",
            vec![done("a"), done("b"), run("c", "Errored", json!({}))],
            "prune b, prune c",
        ),
        (
            "new counts",
            vec![run("a", "Done", other.clone())],
            "categories {new:2,old:null}",
        ),
        (
            "new counts, though a hook failed",
            vec![
                run(
                    "a",
                    "Errored",
                    changed(
                        other.clone(),
                        json!({"status": {"orderedHookStatuses": []}}),
                    ),
                ),
                done("b"),
            ],
            "categories {new:2,old:null}, prune a",
        ),
        (
            "health not recorded",
            vec![run(
                "a",
                "Errored",
                json!({"status": {"finishedAt": time(501)}}),
            )],
            "wait 1s",
        ),
        (
            "health never recorded",
            vec![run(
                "a",
                "Errored",
                json!({"status": {"finishedAt": time(500)}}),
            )],
            "prune a",
        ),
        (
            "cascade runs",
            vec![done("a"), done("parent"), done("c")],
            "prune c",
        ),
        (
            "cascade unknown",
            vec![done("a"), done("b"), done("unknown")],
            "prune b, fail for now",
        ),
        (
            "hook after a failure runs",
            vec![run("a", "Errored", paging)],
            "",
        ),
        (
            "run not recorded",
            vec![marked("a", "Errored", &mark(&schedule))],
            "",
        ),
        (
            "run recorded",
            vec![marked("a", "Parsing", "old")],
            "confirm, unmark a",
        ),
    ] {
        assert_eq!(
            planned(&schedule, &children, 1100, true),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_long_history_is_pruned_a_few_scans_at_a_time() {
    let old = Vec::from_iter((0..1000).map(|it| run(&format!("s{it}"), "Done", json!({}))));
    let plans = [8, 1000].map(|count| planned(&schedule(json!({})), &old[..count], 1100, true));
    assert!(plans[0].contains("s7"), "{plans:?}");
    assert_eq!(plans[0], plans[1]);
}
