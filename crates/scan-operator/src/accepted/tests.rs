//! What an AcceptedFinding covers, and when it is refused.

use std::time::Duration;

use ctrl_common::Next;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Acceptance, Acceptor, status::plan};
use crate::{
    api::AcceptedFinding,
    findings::Finding,
    fixtures::{changed, scan},
};

const PORT: &str = r#"{"name": "Open Port: 22 (ssh)", "category": "Open Port", "location": "tcp://db:22",
    "severity": "MEDIUM", "attributes": {"port": 22, "ips": ["192.0.2.1", "192.0.2.2"]}}"#;

fn object(name: &str, spec: Value) -> AcceptedFinding {
    let base = json!({"metadata": {"namespace": "lab", "name": name}, "spec": {"reason": "known"}});
    changed(base, json!({"spec": spec}))
}

fn port() -> Finding<'static> {
    Finding::parse(PORT, usize::MAX).unwrap()
}

#[test]
fn a_finding_is_covered_if_it_fits_every_clause() {
    let with_any = |clauses| changed(json!({"match": {"name": "*"}}), clauses);
    let location = |pattern: &str| json!({"match": {"location": pattern}});
    let attributes = |attributes| json!({"match": {"attributes": attributes}});
    let web = scan(json!({"metadata": {"labels": {"team": "web"}}}));
    for (spec, expected) in [
        (
            json!({"fingerprints": ["other", port().fingerprint(1)]}),
            true,
        ),
        (json!({"fingerprints": [port().fingerprint(2)]}), false),
        (
            json!({"fingerprints": [port().fingerprint(1)], "match": {"name": "x"}}),
            false,
        ),
        (location("tcp://db:22"), true),
        (location("tcp://db:2"), false),
        (location("tcp://*:22"), true),
        (location("*://*b*"), true),
        (location("tcp://db:2*22"), false),
        (location("*db*tcp*"), false),
        (json!({"match": {"category": "open port"}}), false),
        (attributes(json!({"port": 22, "ips": "*.2"})), true),
        (attributes(json!({"port": "22"})), true),
        (attributes(json!({"port": 2})), false),
        (attributes(json!({"absent": "*"})), false),
        (with_any(json!({"maxSeverity": "medium"})), true),
        (with_any(json!({"maxSeverity": "LOW"})), false),
        (with_any(json!({"scanTypes": ["zap", "nm*"]})), true),
        (with_any(json!({"scanTypes": ["zap"]})), false),
        (with_any(json!({"scanLabels": {"team": "web"}})), true),
        (
            with_any(json!({"scanLabels": {"team": "web", "stage": "*"}})),
            false,
        ),
    ] {
        let all = [Acceptance::read(&object("a", spec.clone())).unwrap()];
        let covering = Acceptor::new(&all, &web).covering(&port());
        assert_eq!(covering.is_some(), expected, "{spec}");
        let elsewhere =
            scan(json!({"metadata": {"namespace": "other", "labels": {"team": "web"}}}));
        assert_eq!(Acceptor::new(&all, &elsewhere).covering(&port()), None);
    }
}

#[test]
fn fingerprints_cover_all_of_several_equals_or_none_and_the_longest_acceptance_is_named() {
    let all = [
        (
            "short",
            json!({"match": {"name": "*"}, "expires": "2030-01-01T00:00:00Z"}),
        ),
        (
            "long",
            json!({"fingerprints": [port().fingerprint(1), port().fingerprint(2)], "expires": null}),
        ),
    ];
    let all = all.map(|(name, spec)| Acceptance::read(&object(name, spec)).unwrap());
    for (equals, expected) in [(1, "long"), (2, "long"), (3, "short")] {
        let mut acceptor = Acceptor::new(&all, &scan(json!({})));
        let names = loop {
            let names =
                Vec::from_iter((0..equals).map(|_| &acceptor.covering(&port()).unwrap().name));
            if !acceptor.starts_again() {
                break names;
            }
        };
        assert_eq!(names, vec![expected; equals]);
        assert_eq!(acceptor.warnings.is_empty(), equals < 3);
    }
}

#[test]
fn a_fingerprint_in_a_file_needs_labels_that_name_the_repository() {
    let shop = scan(json!({"metadata": {"labels": {"repo": "shop"}}}));
    for (text, needs_labels) in [
        (r#"{"location": "/repo/db.go:50-50"}"#, true),
        (r#"{"location": "scb://trivy/?ArtifactName=/repo"}"#, true),
        (r#"{"location": "scb://trivy/?ArtifactName=shop:1"}"#, false),
        (
            r#"{"attributes": {"file": "a.env", "offender": "key"}}"#,
            false,
        ),
    ] {
        let finding = Finding::parse(text, usize::MAX).unwrap();
        for (labels, expected) in [
            (json!({}), !needs_labels),
            (json!({"scanLabels": {"repo": "shop"}}), true),
        ] {
            let spec = changed(json!({"fingerprints": [finding.fingerprint(1)]}), labels);
            let all = [Acceptance::read(&object("a", spec)).unwrap()];
            let mut acceptor = Acceptor::new(&all, &shop);
            assert_eq!(acceptor.covering(&finding).is_some(), expected, "{text}");
            assert_eq!(acceptor.warnings.is_empty(), expected, "{text}");
        }
    }
}

#[test]
fn a_spec_that_could_accept_more_than_it_says_is_refused_by_field() {
    for (spec, expected) in [
        (json!({}), "spec: needs fingerprints or match"),
        (json!({"match": {}}), "spec.match: must not be empty"),
        (
            json!({"match": {"attributes": {}}}),
            "spec.match.attributes: must not",
        ),
        (
            json!({"match": {"name": "a", "location": null}}),
            "spec.match.location: must not be null",
        ),
        (
            json!({"match": {"name": "a", "locaton": "b"}}),
            "spec.match.locaton: unknown field",
        ),
        (
            json!({"match": {"attributes": {"a": [1]}}}),
            "spec.match.attributes.a: expected",
        ),
        (
            json!({"fingerprints": ["a"], "expiry": "2030"}),
            "spec.expiry: unknown field",
        ),
        (
            json!({"fingerprints": ["a"], "expires": "2030-01-01"}),
            "spec.expires:",
        ),
        (
            json!({"fingerprints": ["a"], "scanTypes": []}),
            "spec.scanTypes: must not",
        ),
        (
            json!({"fingerprints": ["a"], "maxSeverity": "grave"}),
            "spec.maxSeverity:",
        ),
    ] {
        let (status, _) = plan(&object("a", spec), Timestamp::UNIX_EPOCH);
        let message = status.message.unwrap();
        assert_eq!(status.state.unwrap(), "Invalid");
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn an_acceptance_ends_at_its_expiry() {
    let object = object(
        "a",
        json!({"fingerprints": ["a"], "expires": "1970-01-01T01:01:40+01:00"}),
    );
    for (second, state, next) in [
        (99, "Active", Next::After(Duration::from_secs(1))),
        (100, "Expired", Next::OnChange),
    ] {
        let (status, planned) = plan(&object, Timestamp::from_second(second).unwrap());
        assert_eq!((status.state.unwrap().as_str(), planned), (state, next));
    }
}
