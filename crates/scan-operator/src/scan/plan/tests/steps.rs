//! Following the scanner's Job, and starting and following the parser's.

use super::*;

const PARSE: &str = "account parser, check the store, create #1 Get:out.xml Put:findings.json";

fn with_parser(case: &Case) -> Case {
    case.with(|seen| seen.answers.parser = Some(Ok(Ok(named("xml", json!({}))))))
}

fn with_pod(case: &Case, main: Value, lurker: Value) -> Case {
    let pods = pod("Never", main, lurker);
    case.with(move |seen| _ = seen.pods.insert("scanner".into(), pods.clone()))
}

#[test]
fn a_step_succeeds_only_with_its_job_and_its_object() {
    let scanning = Case::in_state("Scanning").no_hooks();
    let unseen = scanning.waiting(Wait::Job(Step::Scan));
    let listed = |case: Case| case.with(|seen| seen.listed_jobs = Some(Ok(())));
    let running = json!({"status": {"ready": 1}});
    let scanned = scanning.ended("scanner", "Complete");
    let parsed = Case::in_state("Parsing")
        .no_hooks()
        .ended("parser", "Complete");
    let denied = parsed.object(FINDINGS, Ok(Presence::Denied));
    let no_findings = "store Errored (Job parser succeeded, but the parser uploaded no findings: see its log), report";
    check([
        ("Job unseen", unseen.at(0), "wait 1s"),
        ("Job unseen too long", unseen.at(1), "read Jobs"),
        (
            "Job only on the server",
            listed(scanning.job("scanner", running.clone())),
            "wait 5s",
        ),
        (
            "Job nowhere",
            listed(unseen.at(1)),
            "store Errored (the Job of the scanner vanished before its outcome was seen: create the Scan again), report",
        ),
        ("running", scanning.job("scanner", running), "wait"),
        (
            "suspended Scan",
            scanned.scan(json!({"spec": {"suspend": true}})),
            "wait",
        ),
        ("scanned", scanned.clone(), &format!("read Object({RAW})")),
        (
            "result there",
            scanned.object(RAW, Ok(Presence::Present)),
            "store ScanCompleted",
        ),
        (
            "result absent",
            scanned.object(RAW, Ok(Presence::Absent)),
            "store Errored (Job scanner succeeded, but the scanner's result is not in the store: see the log of its lurker), report",
        ),
        (
            "result denied",
            scanned.object(RAW, Ok(Presence::Denied)),
            "wait 5s; warn Refused",
        ),
        ("store down", scanned.object(RAW, Err(outage())), "wait"),
        (
            "findings there",
            parsed.object(FINDINGS, Ok(Presence::Present)),
            "store ParseCompleted",
        ),
        (
            "findings absent",
            parsed.object(FINDINGS, Ok(Presence::Absent)),
            no_findings,
        ),
        (
            "findings denied",
            denied.clone(),
            &format!("read Object({RAW})"),
        ),
        (
            "only they are denied",
            denied.object(RAW, Ok(Presence::Present)),
            no_findings,
        ),
        (
            "both are denied",
            denied.object(RAW, Ok(Presence::Denied)),
            "wait 5s; warn Refused",
        ),
        (
            "no state",
            Case::in_state("Odd").no_hooks(),
            "store Errored (status.state was set to Odd, which is no state of a Scan), report",
        ),
        (
            "now in another shard",
            scanned.with(|seen| (seen.has_written, seen.shard) = (true, (1, 1))),
            "wait",
        ),
    ]);
}

#[test]
fn a_job_that_does_not_run_is_waited_for_only_so_long() {
    let scanning = Case::in_state("Scanning")
        .no_hooks()
        .waiting(Wait::Pod(Step::Scan));
    let pending = scanning.job("scanner", json!({}));
    let stuck = with_pod(
        &pending,
        json!({"waiting": {"reason": "ErrImagePull"}}),
        json!({}),
    );
    let stuck = stuck.waiting(Wait::Container(Step::Scan));
    let uploading = with_pod(&pending, exit(0), json!({"running": {}})).waiting(Wait::Upload);
    check([
        ("pending", pending.at(86399), "wait 1s"),
        (
            "pending too long",
            pending.at(86400),
            "store Errored (Job scanner of the scanner ran no pod for 24h0m0s: see the Events of the Job and its pods), report",
        ),
        (
            "suspended Job",
            scanning
                .job("scanner", json!({"spec": {"suspend": true}}))
                .at(86400),
            "wait",
        ),
        ("stuck", stuck.at(299), "wait 1s; warn CannotStart"),
        (
            "stuck too long",
            stuck.at(300),
            "store Errored (Job scanner of the scanner is stuck: container main cannot start: ErrImagePull), report",
        ),
        ("uploading", uploading.at(4), "wait 1s"),
        (
            "slow upload",
            uploading.at(5),
            &format!("read Object({RAW})"),
        ),
        (
            "slow, store up",
            uploading.at(5).object(RAW, Ok(Presence::Absent)),
            "wait 30s",
        ),
    ]);
    let Plan::Wait(waiting) = with_pod(&stuck, json!({"running": {}}), json!({})).plan() else {
        panic!("a running Job is waited for");
    };
    assert_eq!(waiting.waits, [], "a pod that runs ends both waits");
}

#[test]
fn a_failure_names_the_cause_that_is_most_likely_the_real_one() {
    let failed = Case::in_state("Scanning")
        .no_hooks()
        .ended("scanner", "Failed");
    let listed = |pods: Vec<_>| {
        failed.with(move |seen| {
            seen.memory
                .causes
                .insert("scanner".into(), "earlier".into());
            seen.answers.pods.insert("scanner".into(), pods.clone());
        })
    };
    let errored =
        |cause| format!("store Errored (Job scanner of the scanner failed: Why; {cause}), report");
    check([
        ("failed", failed.clone(), "read Pods(scanner)"),
        ("pod gone", listed(Vec::new()), &errored("earlier")),
        (
            "pod kept",
            listed(pod("Never", exit(2), exit(1))).log_kept(),
            &errored("container main exited with code 2"),
        ),
        (
            "pod killed",
            listed(pod("OnFailure", exit(137), exit(1))).log_kept(),
            &errored("earlier"),
        ),
    ]);
}

#[test]
fn the_parser_starts_once_the_result_is_out_of_its_way() {
    let scanned = Case::in_state("ScanCompleted");
    let status =
        json!({"rawResultFile": "findings.json", "rawResultDownloadLink": link(FINDINGS, 9)});
    let cluster_wide = scanned.scan(json!({"spec": {"resourceMode": "clusterWide"}}));
    check([
        ("scanned", scanned.clone(), "read Parser"),
        (
            "parser found",
            with_parser(&scanned),
            &format!("for the parser: {PARSE}"),
        ),
        (
            "store just answered",
            with_parser(&scanned.object(RAW, Ok(Presence::Present))),
            "for the parser: account parser, create #1 Get:out.xml Put:findings.json",
        ),
        (
            "cluster-wide",
            with_parser(&cluster_wide),
            &format!("for the parser: mirror, {PARSE}"),
        ),
        (
            "Job exists",
            scanned.job("parser", json!({})),
            "store Parsing",
        ),
        (
            "result at the findings' key",
            scanned.scan(json!({"status": status})),
            "for the parser: confirm, copy findings.json raw-findings.json, link raw-findings.json findings.json, remove findings.json",
        ),
    ]);
}

#[test]
fn a_parser_is_replaced_when_its_urls_are_old_or_the_store_was_down() {
    let parsing = Case::in_state("Parsing");
    let container = json!({"name": "main", "args": [link(RAW, 100)]});
    let pending = parsing.job(
        "parser",
        json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
    );
    let marked = parsing.job(
        "parser",
        json!({"metadata": {"annotations": {"flotilla/replace": "true"}}}),
    );
    let failed = parsing.ended("parser", "Failed");
    check([
        ("URLs still fresh", pending.at(74), "wait 1s"),
        (
            "URLs old",
            pending.at(75),
            "for the parser: patch parser [{flotilla/replace:true},{suspend:true}]",
        ),
        (
            "marked",
            with_parser(&marked),
            &format!(
                "for the parser: {}, inform JobReplaced, skip",
                PARSE.replace("#1", "#2")
            ),
        ),
        (
            "skipped",
            with_parser(&marked).block(Some(Step::Parse), || Block::Paused),
            "wait",
        ),
        ("failed", failed.clone(), &format!("read Object({RAW})")),
        (
            "failed, store up",
            failed.object(RAW, Ok(Presence::Present)),
            "read Pods(parser)",
        ),
        (
            "failed, store down",
            failed.object(RAW, Err(outage())),
            "for the parser: patch parser [{flotilla/replace:true},null], skip",
        ),
    ]);
}
