//! Which findings are the same, and what a diff makes of several equals.

use serde_json::{Value, json};

use super::diff::{Diff, fingerprinted, identity};
use crate::fixtures::changed;

fn finding(changes: Value) -> Value {
    let base = json!({"name": "n", "category": "c", "location": "l", "severity": "LOW"});
    changed(base, changes)
}

#[test]
fn a_finding_stays_the_same_only_through_what_varies_between_runs() {
    const SAME: bool = true;
    let attribute = |name: &str| {
        let value = |value| json!({"attributes": {name: value}});
        (json!({}), value("a"), value("b"))
    };
    let values = |name: &str, a: Value, b: Value| {
        let value = |value| json!({"attributes": {name: value}});
        (json!({}), value(a), value(b))
    };
    let top = |name: &str| (json!({}), json!({name: "a"}), json!({name: "b"}));
    let given = |base: Value, (_, a, b): (Value, Value, Value)| (base, a, b);
    let cited = |kind: &str| {
        let value = |value| json!({"references": [{"type": kind, "value": value}]});
        (json!({}), value("a"), value("b"))
    };
    let located = |a: &str, b: &str| (json!({}), json!({"location": a}), json!({"location": b}));
    let found_in = |a: &str, b: &str| values("foundIn", json!(a), json!(b));
    let advisory = json!({"attributes": {"vulnerabilityId": "CVE-2000-1"}});
    let (early, late) = ("2026-01-01T10:00:00Z", "2026-02-02T11:11:11.5+02:00");
    for ((base, a, b), expected) in [
        (top("id"), SAME),
        (top("parsed_at"), SAME),
        (top("scan"), SAME),
        (top("severity"), SAME),
        (top("mitigation"), SAME),
        (top("name"), !SAME),
        (top("location"), !SAME),
        (located("a.go:3-5", "a.go:13-15"), SAME),
        (located("a.go:3-5", "b.go:3-5"), !SAME),
        (located("a.test:80", "a.test:443"), !SAME),
        (located("tcp://a.test:1-9", "tcp://a.test:10-19"), !SAME),
        (found_in("a:1 (alpine 3.12.0)", "a:1 (alpine 3.12.1)"), SAME),
        (
            found_in(
                "Target: 'a (os 1)' / Type: 'os'",
                "Target: 'a (os 2)' / Type: 'os'",
            ),
            SAME,
        ),
        (found_in("a:1 (os 1)", "b:1 (os 1)"), !SAME),
        (found_in("app (1)/go.sum", "app (2)/go.sum"), !SAME),
        (top("port"), !SAME),
        (top("description"), !SAME),
        (given(advisory, top("description")), SAME),
        (given(json!({"fingerprint": "f"}), top("name")), SAME),
        (top("fingerprint"), !SAME),
        (cited("CVE"), !SAME),
        (cited("URL"), SAME),
        (attribute("file"), !SAME),
        (attribute("id"), !SAME),
        (attribute("package"), !SAME),
        (attribute("installedVersion"), !SAME),
        (attribute("matched_at"), !SAME),
        (attribute("account"), !SAME),
        (attribute("fixedVersion"), SAME),
        (attribute("line_number"), SAME),
        (attribute("responseTimeMs"), SAME),
        (attribute("X-Request-ID"), SAME),
        (attribute("defectdojo.org/test-id"), SAME),
        (attribute("ip_addresses"), SAME),
        (given(json!({"location": null}), attribute("ip")), !SAME),
        (attribute("source"), !SAME),
        (
            given(json!({"category": "Subdomain"}), attribute("source")),
            SAME,
        ),
        (values("seen", json!(early), json!(late)), SAME),
        (values("seen_at", json!(1), json!(2)), SAME),
        (values("say", json!("at 10:00."), json!("at 11:30.")), SAME),
        (values("peer", json!("[::1]:22"), json!("[::1]:23")), !SAME),
        (values("list", json!([1, 2]), json!([2, 1])), SAME),
        (values("list", json!([1, 2]), json!([1, 3])), !SAME),
        (values("list", json!([]), json!(null)), SAME),
    ] {
        let [a, b] = [a, b].map(|it| changed::<Value>(finding(base.clone()), it));
        assert_eq!(identity(&a) == identity(&b), expected, "{a} and {b}");
    }
}

#[test]
fn equal_findings_are_counted_and_the_closest_are_paired() {
    let run = |findings: &[(u32, &str)]| {
        let one = |&(line, severity): &(u32, &str)| {
            finding(json!({"severity": severity, "attributes": {"line_number": line}}))
        };
        fingerprinted(findings.iter().map(one).collect())
    };
    let lines = |findings: &[Value]| {
        Vec::from_iter(
            findings
                .iter()
                .map(|it| it["attributes"]["line_number"].clone()),
        )
    };
    let (low, high) = (|line| (line, "LOW"), |line| (line, "HIGH"));
    for (before, now, expected) in [
        (vec![low(1)], vec![low(2), low(1)], json!([[2], [], []])),
        (vec![low(1), low(1)], vec![low(1)], json!([[], [1], []])),
        (vec![low(1)], vec![high(1)], json!([[], [], [1]])),
        (vec![low(1)], vec![high(2), low(3)], json!([[2], [], []])),
        (
            vec![low(1), high(2)],
            vec![high(3), low(4)],
            json!([[], [], []]),
        ),
    ] {
        let diff = Diff::between(run(&before), run(&now));
        let found = [diff.new, diff.fixed, diff.changed].map(|it| lines(&it));
        assert_eq!(json!(found), expected, "{before:?} to {now:?}");
    }
    let fingerprints = |findings: &[_]| {
        Vec::from_iter(
            run(findings)
                .into_iter()
                .map(|it| it.value["fingerprint"].clone()),
        )
    };
    let first = fingerprints(&[low(1), low(2)]);
    assert_ne!(first[0], first[1]);
    for line in 2..20 {
        assert_eq!(fingerprints(&[low(line), high(line + 1)]), first, "{line}");
    }
}
