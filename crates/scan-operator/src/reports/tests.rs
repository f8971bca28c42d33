use ctrl_common::Key;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{complete, content::Content, observe::Sources, places::left_out, report::Report};
use crate::{
    api::ScheduledScan,
    findings::Finding,
    fixtures::{changed, scan},
};

fn content(findings: &[Value]) -> Content {
    let (mut content, scan) = (Content::default(), scan(json!({})));
    for text in findings.iter().map(Value::to_string) {
        let finding = Finding::parse(&text, 100).unwrap();
        content.add_finding(&scan, &finding.summary(), None);
    }
    content
}

fn schedule() -> ScheduledScan {
    let metadata = json!({"namespace": "lab", "name": "nightly", "uid": "uid-1"});
    let spec = json!({"scanSpec": {"scanType": "nmap", "parameters": []}});
    changed(json!({}), json!({"metadata": metadata, "spec": spec}))
}

fn report(content: &Content, old: Option<&Report>, second: i64) -> Report {
    let schedule = schedule();
    Report::of(
        &schedule,
        content,
        old,
        Timestamp::from_second(second).unwrap(),
    )
    .unwrap()
}

#[test]
fn a_report_has_the_most_severe_results_that_fit_in_whatever_order_they_come() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut findings = Vec::from_iter((0..1500).map(|number| {
        let name = format!("{number}{}", "<".repeat(random.usize(..80)));
        json!({"name": name, "severity": if number % 10 == 0 { "HIGH" } else { "LOW" }})
    }));
    let first = report(&content(&findings), None, 1);
    let results = first.fields["results"].as_array().unwrap();
    assert!(results[..150].iter().all(|it| it["severity"] == "high"));
    assert_eq!(first.fields["summary"]["fail"], 1500);
    assert_eq!(
        json!(first.metadata.annotations)["flotilla/truncated"],
        "true"
    );
    let size = json!(first).to_string().replace('<', "\\u003c").len();
    assert!((200 << 10..256 << 10).contains(&size), "{size}");
    assert!(report(&Content::kept(&first, &[], &[]), Some(&first), 2) == first);
    for split in [0, 20, 750] {
        random.shuffle(&mut findings);
        let mut merged = content(&findings[..split]);
        merged.merge(content(&findings[split..]));
        assert!(
            report(&merged, Some(&first), 2) == first,
            "split at {split}"
        );
    }
}

#[test]
fn a_result_keeps_the_time_of_its_first_report() {
    let [a, b] = ["a", "b"].map(|name| json!({"name": name}));
    let first = report(&content(std::slice::from_ref(&a)), None, 1);
    let second = report(&content(&[a, b.clone(), b]), Some(&first), 2);
    let results = &second.fields["results"];
    assert_eq!(
        [0, 1].map(|it| &results[it]["timestamp"]["seconds"]),
        [1, 2]
    );
    assert_eq!(results[1]["properties"]["occurrences"], "2");
}

#[test]
fn no_result_quotes_a_secret() {
    let findings = [
        json!({"name": "key hunter22", "attributes": {"offender": "hunter22", "file": ".env", "line_number": 3}}),
        json!({"name": "login", "description": "root:hunter22", "location": "https://ci:hunter22@a.test/in?key=hunter22"}),
    ];
    let messages = Vec::from_iter(content(&findings).results().map(|result| {
        assert!(!result.to_string().contains("hunter22"), "{result}");
        result["message"].clone()
    }));
    let expected = [
        "key [redacted] at .env:3",
        "login at https://[redacted]@a.test/in",
    ];
    assert_eq!(messages, expected);
}

#[test]
fn trivys_results_say_where_they_are() {
    let places =
        ["a", "b"].map(|it| format!("scb://trivy/?Namespace={it}&Kind=Deployment&Name=web"));
    let findings = places
        .clone()
        .map(|it| json!({"name": "CVE", "location": it}));
    let messages = Vec::from_iter(content(&findings).results().map(|it| it["message"].clone()));
    assert_eq!(messages, places.map(|it| format!("CVE at {it}")));
}

#[test]
fn a_store_that_keeps_failing_adds_one_error_to_the_old_results() {
    let sources = Sources {
        newest: Some(Default::default()),
        deleted: None,
        with_findings: vec![scan(json!({})).into()],
        failed: Vec::new(),
        acceptances: Vec::new(),
    };
    let mut old = report(
        &content(&[json!({"name": "a", "severity": "LOW"})]),
        None,
        1,
    );
    for _ in 0..2 {
        old = report(
            &complete(&schedule(), &sources, None, Some(&old)),
            Some(&old),
            2,
        );
        assert_eq!(
            ["error", "fail"].map(|it| &old.fields["summary"][it]),
            [1, 1]
        );
    }
}

#[test]
fn namespaces_take_turns_for_the_places() {
    let keys = [("a", "1"), ("a", "2"), ("a", "3"), ("b", "1"), ("b", "2")];
    let keys = keys.map(|(namespace, name)| Key::new(namespace, name));
    let aged = || {
        (0..)
            .map(|it| Timestamp::from_second(it).ok())
            .zip(keys.clone())
            .collect()
    };
    assert!(left_out(aged(), 5).is_empty());
    assert_eq!(
        left_out(aged(), 3),
        [keys[2].clone(), keys[4].clone()].into()
    );
}
