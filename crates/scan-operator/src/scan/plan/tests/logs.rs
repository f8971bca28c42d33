//! Deadlines, and the logs that are kept.

use super::*;

fn watched(case: &Case, pods: Vec<Arc<PodView>>) -> Case {
    case.with(move |seen| _ = seen.pods.insert("scanner".into(), pods.clone()))
}

/// The Job has failed, and the server has these of its pods.
fn failed(case: &Case, job: &'static str, pods: Vec<Arc<PodView>>) -> Case {
    let case = case.with(move |seen| {
        seen.jobs.retain(|it| it.name != job);
        seen.answers.pods.insert(job.into(), pods.clone());
    });
    case.ended(job, "Failed")
}

#[test]
fn a_log_is_read_while_its_pod_still_exists() {
    let runs = || json!({"running": {}});
    let limited = json!({"spec": {"activeDeadlineSeconds": 100}, "status": {"ready": 1, "startTime": time(0)}});
    let scanning = Case::in_state("Scanning")
        .no_hooks()
        .job("scanner", limited);
    let hung = watched(&scanning, pod("Never", runs(), runs()));
    let crashed = watched(&scanning, pod("OnFailure", exit(3), runs()));
    let keep = |what| format!("for the scanner: keep the log of {what}");
    check([
        ("in time", hung.at(89), "wait 1s"),
        (
            "just before the deadline",
            hung.at(90),
            &keep("main Running"),
        ),
        ("only once", hung.at(90).log_kept(), "wait 610s"),
        (
            "its node is down",
            hung.at(700),
            "store Errored (Job scanner of the scanner has passed its deadline, and its pod does not stop), report",
        ),
        ("about to restart", crashed.clone(), &keep("main Ended")),
        (
            "killed in its last run",
            failed(
                &crashed.log_kept(),
                "scanner",
                pod("OnFailure", exit(137), exit(1)),
            ),
            "store Errored (Job scanner of the scanner failed: Why; container main exited with code 137), report",
        ),
        (
            "the pod will stay",
            watched(&scanning, pod("Never", exit(3), runs())),
            "wait 90s",
        ),
        (
            "failed after the reading for the deadline",
            failed(
                &hung.at(90).log_kept(),
                "scanner",
                pod("Never", exit(3), exit(1)),
            ),
            &keep("main Ended"),
        ),
        (
            "upload failed",
            failed(&scanning, "scanner", pod("Never", exit(0), exit(1))),
            &keep("lurker Ended"),
        ),
        (
            "no result",
            failed(&scanning, "scanner", pod("Never", exit(0), exit(66))),
            &keep("main Ended"),
        ),
    ]);
}

#[test]
fn only_the_first_failure_leaves_its_log() {
    let crash = || pod("Never", exit(3), json!({}));
    let both = hooks::hooks("HookProcessing", "a=InProgress+b=InProgress")
        .object(RAW, Ok(Presence::Present));
    let both = failed(&failed(&both, "a", crash()), "b", crash());
    let later = both.scan(json!({"status": {"errorDescription": "earlier"}}));
    let stored = |why| format!("warn HookFailed, warn HookFailed, store a=Failed b=Failed ({why})");
    check([
        (
            "first",
            both.clone(),
            "for hook a: keep the log of main Ended",
        ),
        (
            "its sibling",
            both.log_kept(),
            &stored("Job a of hook a failed: Why; container main exited with code 3"),
        ),
        ("after a stored failure", later, &stored("earlier")),
    ]);
}

#[test]
fn the_link_to_a_log_is_renewed_unless_it_was_inherited() {
    let linked = |key| {
        let annotations = json!({"flotilla/log-link": link(key, 100)});
        Case::in_state("Errored").scan(json!({"metadata": {"annotations": annotations}}))
    };
    let own = linked("scan-uid-1/failed-container.log");
    check([
        ("fresh", own.at(49), "wait 1s"),
        ("half used", own.at(50), "wait; link the log"),
        (
            "the parent's",
            linked("scan-uid-0/failed-container.log"),
            "wait; drop flotilla/log-link",
        ),
    ]);
}
