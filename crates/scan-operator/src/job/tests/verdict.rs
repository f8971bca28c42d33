//! When a Job has ended, and why.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{built, scan_type};
use crate::{
    fixtures::changed,
    job::{
        Step, shape,
        verdict::{Verdict, cause, verdict},
        view::{JobView, PodView},
    },
};

fn job_view(status: Value) -> JobView {
    let job = built(json!({}), "{}", |builder| {
        shape::scanner::job(builder, &builder.scan.spec, &scan_type(json!({})))
    })
    .unwrap();
    JobView::of(&changed(
        job,
        json!({"metadata": {"uid": "j", "resourceVersion": "1"}, "status": status}),
    ))
    .unwrap()
}

/// A pod whose scanner, lurker and sidecar are in these states: an exit code, `run`, or a reason to wait.
fn pod_view(restart: &str, states: &str) -> Arc<PodView> {
    let statuses = ["nmap", "lurker", "proxy"].into_iter().zip(states.split(' ')).map(|(name, state)| {
        let state = match (state.parse::<i32>(), state) {
            (Ok(code), _) => json!({"terminated": {"exitCode": code, "reason": if code == 137 { "OOMKilled" } else { "Error" }}}),
            (_, "run") => json!({"running": {}}),
            (_, reason) => json!({"waiting": {"reason": reason}}),
        };
        json!({"name": name, "state": state})
    });
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": true});
    let pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"restartPolicy": restart, "containers": []}});
    Arc::new(
        PodView::of(&changed(
            pod,
            json!({"status": {"containerStatuses": statuses.collect::<Value>()}}),
        ))
        .unwrap(),
    )
}

#[test]
fn only_its_conditions_end_a_job() {
    let condition = |kind, status| json!({"conditions": [{"type": kind, "status": status, "reason": "DeadlineExceeded"}]});
    for (status, expected) in [
        (json!({}), Verdict::Pending(None)),
        (json!({"succeeded": 1, "failed": 3}), Verdict::Running),
        (condition("Failed", "False"), Verdict::Pending(None)),
        (
            condition("Failed", "True"),
            Verdict::Failed("failed: DeadlineExceeded".into()),
        ),
        (condition("Complete", "True"), Verdict::Succeeded),
    ] {
        assert_eq!(
            verdict(&job_view(status.clone()), &[]),
            expected,
            "{status}"
        );
    }
}

#[test]
fn a_job_is_not_replaced_once_it_has_succeeded_nor_for_ever_while_it_fails() {
    let url = "http://s/b/k?X-Amz-Date=20260102T030400Z&X-Amz-Expires=120";
    let parser = changed(json!({"metadata": {"name": "p"}}), json!({"spec": {}}));
    let job = built(json!({}), "{}", |it| {
        let mut job = shape::parser::job(it, &parser)?;
        shape::add_urls(&mut job, &Step::Parse, vec![url.into()]);
        Ok(job)
    })
    .unwrap();
    let view = |attempt: &str, status: Value| {
        let annotations = json!({"flotilla/attempt": attempt, "flotilla/replace": "true"});
        let metadata = json!({"uid": "j", "resourceVersion": "1", "annotations": annotations});
        JobView::of(&changed(
            job.clone(),
            json!({"metadata": metadata, "status": status}),
        ))
        .unwrap()
    };
    for (attempt, status, expected) in [
        ("9", json!({}), true),
        ("2", json!({"failed": 1}), true),
        ("3", json!({"failed": 1}), false),
        (
            "3",
            json!({"uncountedTerminatedPods": {"failed": ["pod"]}}),
            false,
        ),
    ] {
        assert_eq!(
            view(attempt, status.clone()).too_old_at().is_some(),
            expected,
            "{attempt} {status}"
        );
    }
    for (end, expected) in [("Failed", true), ("Complete", false)] {
        let status = json!({"conditions": [{"type": end, "status": "True"}]});
        assert_eq!(view("1", status).to_replace, expected, "{end}");
    }
}

#[test]
fn pods_tell_what_a_job_does_not() {
    let job = job_view(json!({}));
    for (restart, states, expected) in [
        ("Never", "ContainerCreating ContainerCreating", "Pending"),
        ("Never", "ImagePullBackOff run", "Stuck"),
        ("Never", "run run run", "Running"),
        ("Never", "0 run run", "Uploading"),
        ("Never", "0 0", "Running"),
        ("Never", "0 0 run", "Succeeded"),
        ("Never", "1 0 run", "Failed"),
        ("Never", "1 1", "Running"),
        ("OnFailure", "1 run run", "Running"),
        ("OnFailure", "0 1 run", "Uploading"),
        ("OnFailure", "0 66", "Failed"),
    ] {
        let verdict = format!("{:?}", verdict(&job, &[pod_view(restart, states)]));
        assert!(
            verdict.starts_with(expected),
            "{restart} {states}: {verdict}"
        );
    }
    let cause = cause(&job, &[pod_view("Never", "137 1 2")]);
    assert_eq!(
        cause.as_deref(),
        Some("container nmap exited with code 137 (OOMKilled)")
    );
}

#[test]
fn a_listed_exit_code_is_a_success_for_the_scanner_alone() {
    let listing = |codes: &str| {
        let mut kind = scan_type(json!({}));
        kind.metadata.annotations =
            Some([("flotilla/success-exit-codes".into(), codes.into())].into());
        built(json!({}), "{}", |it| {
            shape::scanner::job(it, &it.scan.spec, &kind)
        })
    };
    for codes in ["", "two", "1 2", "-1", "256"] {
        assert!(
            listing(codes)
                .unwrap_err()
                .contains("scan type nmap: flotilla/success-exit-codes")
        );
    }
    let view = |status: Value| {
        let changes = json!({"metadata": {"uid": "j", "resourceVersion": "1"}, "status": status});
        JobView::of(&changed(listing("66, 0,2,2").unwrap(), changes)).unwrap()
    };
    for (container, code, succeeds) in [
        ("nmap", 2, true),
        ("nmap", 22, false),
        ("lurker", 66, false),
    ] {
        let message = format!(
            "Container {container} for pod lab/p failed with exit code {code} matching FailJob rule at index 2"
        );
        let job =
            view(json!({"conditions": [{"type": "Failed", "status": "True", "message": message}]}));
        assert_eq!(
            verdict(&job, &[]) == Verdict::Succeeded,
            succeeds,
            "{message}"
        );
    }
    let job = view(json!({}));
    assert_eq!(
        verdict(&job, &[pod_view("Never", "2 run")]),
        Verdict::Uploading
    );
    assert_eq!(
        verdict(&job, &[pod_view("Never", "2 0 run")]),
        Verdict::Succeeded
    );
    let cause = cause(&job, &[pod_view("Never", "2 1")]);
    assert_eq!(
        cause.as_deref(),
        Some("container lurker exited with code 1")
    );
}
