use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::*;
use crate::faults::Program;
use crate::faults::call::Call;

/// Plays a controller's writes, each `METHOD /path` with its reply. Only the last may break an invariant.
fn breach(writes: &[(&str, Value)]) -> String {
    let (mut history, mut invariants) = (History::default(), Invariants::default());
    let mut outcome: Result<()> = Ok(());
    for (request, reply) in writes {
        assert!(outcome.is_ok(), "before {request}: {outcome:?}");
        let (method, path) = request.split_once(' ').unwrap();
        let mut call = Call::by_administrator(method, path, "").unwrap();
        call.from = Some(Program::ScanOperator);
        if !path.starts_with("/api") {
            call.server = Server::Store;
        }
        let write = Exchange::new(call, reply.to_string().as_bytes());
        history.record(&write);
        outcome = invariants.check_history(&write, &history);
    }
    outcome.expect_err("the last write passed").to_string()
}

#[test]
fn a_second_job_for_a_step_is_a_breach() {
    let job = |name: &str, scan: &str, kind: &str| {
        let labels = json!({"securecodebox.io/job-type": kind});
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": [{"uid": scan}]});
        (
            "POST /apis/batch/v1/namespaces/n/jobs",
            json!({"metadata": metadata}),
        )
    };
    let writes = [
        job("a", "1", "scanner"),
        job("b", "1", "parser"),
        job("c", "2", "scanner"),
        job("d", "1", "scanner"),
    ];
    assert_eq!(breach(&writes), "d is a second Job for its step");
}

#[test]
fn deleting_a_retained_bucket_is_a_breach() {
    let bucket = |name: &str, policy: &str| {
        let bucket = json!({"metadata": {"name": name}, "spec": {"deletionPolicy": policy}});
        ("POST /apis/g/v1/buckets", bucket)
    };
    let writes = [
        bucket("a", "Delete"),
        bucket("b", "Retain"),
        ("DELETE /a/", Value::Null),
        ("DELETE /apis/g/v1/buckets/b", Value::Null),
        ("DELETE /b/", Value::Null),
    ];
    assert_eq!(breach(&writes), "the retained bucket b was deleted");
}

#[test]
fn losing_a_token_is_a_breach() {
    let issue = |token: &str| {
        let reply = json!({"status": {"token": token}});
        ("POST /api/v1/namespaces/n/serviceaccounts/a/token", reply)
    };
    let deliver = |token: &str| {
        let metadata = json!({"name": "s", "uid": "1", "annotations": {ACCOUNT: "a"}});
        let data = json!({"token": BASE64_STANDARD.encode(token)});
        let secret = json!({"metadata": metadata, "data": data});
        ("PATCH /api/v1/namespaces/n/secrets/s", secret)
    };
    let no_account = ("DELETE /api/v1/namespaces/n/serviceaccounts/a", Value::Null);
    for last in [deliver("first"), deliver(""), no_account] {
        let writes = [
            issue("first"),
            deliver("first"),
            issue("second"),
            deliver("second"),
            last,
        ];
        assert!(breach(&writes).starts_with("the token of s was"));
    }
}

#[test]
fn a_zero_for_a_generation_that_was_never_clean_is_a_breach() {
    let constraint = |generation: u64, value: &str, observed: u64| {
        let constraint = json!({
            "apiVersion": "constraints.gatekeeper.sh/v1beta1",
            "metadata": {"name": "c", "uid": "1", "generation": generation},
            "spec": {"match": {"kinds": [{"kinds": ["ConfigMap"]}]}, "parameters": {"value": value}},
            "status": {"totalViolations": 0, "coverage": {"complete": true, "observedGeneration": observed}},
        });
        ("PATCH /apis/g/v1/flag/c/status", constraint)
    };
    let red = json!({"metadata": {"name": "m", "labels": {"bad": "red"}}});
    let writes = [
        ("POST /api/v1/namespaces/n/configmaps", red),
        constraint(1, "blue", 1),
        constraint(2, "red", 1),
        constraint(2, "red", 2),
    ];
    assert!(breach(&writes).starts_with("c never was clean"));
}
