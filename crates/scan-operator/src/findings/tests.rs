//! How a file is read, which findings are the same, and what is kept out of reports.

use serde_json::{Value, json};

use super::{Finding, Known, Mark, Numbering, Places, Reader, Severity};
use crate::fixtures::changed;

fn finding(changes: Value) -> Value {
    let base = json!({"name": "n", "category": "c", "location": "l", "severity": "LOW"});
    changed(base, changes)
}

fn with<T>(value: &Value, read: impl FnOnce(&Finding) -> T) -> T {
    read(&Finding::parse(&value.to_string(), usize::MAX).unwrap())
}

fn pair(before: &[Mark], now: &[Mark]) -> Vec<Option<usize>> {
    super::pair(&Vec::from_iter(before), &Vec::from_iter(now))
}

fn identity(value: &Value) -> u64 {
    with(value, |it| it.identity())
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
    let in_image: Value = changed(
        advisory.clone(),
        json!({"location": "scb://trivy/?ArtifactName=a:1"}),
    );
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
        (given(advisory.clone(), top("name")), SAME),
        (given(in_image.clone(), top("name")), SAME),
        (given(in_image.clone(), attribute("packageName")), !SAME),
        (given(in_image, attribute("foundIn")), !SAME),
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

/// Users store fingerprints, so these values must never change.
#[test]
fn fingerprints_stay_the_same() {
    for (text, expected) in [
        ("{}", "a149f536cff31683-1"),
        (
            r#"{"name": "Open Port: 22 (ssh)", "category": "Open Port", "location": "tcp://db:22", "attributes": {"port": 22, "method": "table", "ip_addresses": ["192.0.2.1"], "tunnel": null}}"#,
            "1f1b40bf48491ea7-1",
        ),
        (
            r#"{"name": "overflow", "description": "text", "references": [{"type": "URL", "value": "u"}, {"type": "CVE", "value": "CVE-2000-1"}], "attributes": {"vulnerabilityId": "CVE-2000-1", "foundIn": "app:1 (alpine 3.12.0)"}}"#,
            "488ab4c793da74c7-1",
        ),
        (
            r#"{"location": "scb://trivy/?ArtifactName=app:1", "attributes": {"vulnerabilityId": "CVE-2000-1", "packageName": "zlib", "installedVersion": "1", "foundIn": "app:1 (alpine 3)"}}"#,
            "00d1fd4735f595d9-1",
        ),
        (
            r#"{"name": "aws-key", "category": "Potential Secret", "attributes": {"offender": "a\"b", "line_number": 3, "file": "é.env", "tags": []}}"#,
            "2464bbf4b474b74d-1",
        ),
        (
            r#"{"name": "eval", "location": "main.go:3-5", "description": " seen\tat 10:00. ", "x": [2.5, true, {"b": "", "a": [1], "seen_at": 1}]}"#,
            "845c1fe9ba3d3e3a-1",
        ),
        (
            r#"{"category": "WEB APPLICATION", "description": "gone", "attributes": {"a": 1}}"#,
            "3a3ec25d05b9899c-1",
        ),
    ] {
        let finding = Finding::parse(text, usize::MAX).unwrap();
        assert_eq!(finding.fingerprint(1), expected, "{text}");
        let saved = json!({"fingerprint": expected, "name": "[redacted]"});
        assert_eq!(identity(&saved), finding.identity(), "{text}");
    }
}

#[test]
fn equal_findings_are_counted_and_the_closest_are_paired() {
    const ACCEPTED: &str = "accepted";
    let run = |findings: &[(u32, &str)]| {
        let mut numbering = Numbering::default();
        Vec::from_iter(findings.iter().map(|&(line, state)| {
            let severity = if state == ACCEPTED { "LOW" } else { state };
            let value = finding(json!({"severity": severity, "attributes": {"line_number": line}}));
            with(&value, |it| Mark::of(it, &mut numbering, state == ACCEPTED))
        }))
    };
    let (low, high, accepted) = (
        |line| (line, "LOW"),
        |line| (line, "HIGH"),
        |line| (line, ACCEPTED),
    );
    for (before, now, expected) in [
        (vec![low(1)], vec![low(2), low(1)], json!([null, 0])),
        (vec![low(1), low(1)], vec![low(1)], json!([0])),
        (vec![low(1)], vec![high(1)], json!([0])),
        (vec![low(1)], vec![high(2), low(3)], json!([null, 0])),
        (vec![low(1), high(2)], vec![high(3), low(4)], json!([1, 0])),
        (vec![low(1)], vec![low(1), accepted(2)], json!([0, null])),
        // A new finding has taken the accepted fingerprint, so the pair must still fail a gate.
        (vec![low(5)], vec![accepted(1), low(5)], json!([0, null])),
        (vec![accepted(1)], vec![low(1)], json!([null])),
    ] {
        let pairs = pair(&run(&before), &run(&now));
        assert_eq!(json!(pairs), expected, "{before:?} to {now:?}");
    }
    let numbers = Vec::from_iter(run(&[low(7), high(3), low(1)]).iter().map(|it| it.number));
    assert_eq!(numbers, [1, 2, 3]);
}

#[test]
fn a_vulnerability_is_known_in_another_build_of_its_image_only() {
    let mark = |image: &str, changes: Value| {
        let attributes = json!({"vulnerabilityId": "CVE-2000-1", "packageName": "zlib", "foundIn": format!("{image} (alpine 3)")});
        let base = json!({"location": format!("scb://trivy/?ArtifactName={image}"), "attributes": attributes});
        with(&finding(changed(base, changes)), |it| {
            [Mark::of(it, &mut Numbering::default(), false)]
        })
    };
    let attribute = |name: &str| json!({"attributes": {name: "other"}});
    for (image, changes, expected) in [
        ("hub:5000/shop:pr-1", json!({}), true),
        ("hub:5000/shop@sha256:ab", json!({}), true),
        (
            "hub:5000/shop",
            json!({"fingerprint": "0123456789abcdef-1"}),
            true,
        ),
        (
            "hub:5000/shop:main",
            json!({"fingerprint": "the parser's"}),
            false,
        ),
        ("hub:5000/search", json!({}), false),
        ("hub:5000/shop:main", attribute("vulnerabilityId"), false),
        ("hub:5000/shop:main", attribute("packageName"), false),
        ("hub:5000/shop:main", attribute("installedVersion"), false),
        ("hub:5000/shop:main", attribute("foundIn"), false),
    ] {
        let pairs = pair(
            &mark("hub:5000/shop:main", json!({})),
            &mark(image, changes.clone()),
        );
        assert_eq!(pairs[0].is_some(), expected, "{image} {changes}");
    }
}

#[test]
fn the_command_and_the_operator_agree_on_what_is_new() {
    let zap = |severity: &str, uris: &[&str]| {
        let places = uris.iter().map(
            |uri| json!({"method": "GET", "uri": format!("https://a.test{uri}"), "param": "q"}),
        );
        finding(
            json!({"severity": severity, "attributes": {"zap_finding_urls": Value::from_iter(places)}}),
        )
    };
    let trivy = |image: &str| {
        finding(
            json!({"location": format!("scb://trivy/?ArtifactName={image}"), "attributes": {"vulnerabilityId": "CVE-2000-1"}}),
        )
    };
    let number = |value: &Value| with(value, |it| Numbering::default().next(it));
    for (before, now, expected) in [
        (zap("HIGH", &["/a"]), zap("HIGH", &["/a", "/b"]), true),
        (zap("MEDIUM", &["/a"]), zap("MEDIUM", &["/b"]), true),
        (
            zap("HIGH", &["/a?q=1", "/b"]),
            zap("HIGH", &["/a?q=2"]),
            false,
        ),
        (zap("HIGH", &["/a"]), zap("MEDIUM", &["/a"]), false),
        (zap("LOW", &["/a"]), zap("HIGH", &["/a"]), true),
        (zap("LOW", &["/a"]), zap("LOW", &["/a", "/b"]), false),
        (trivy("shop:1"), trivy("shop:2"), false),
        (trivy("shop:1"), trivy("search:1"), true),
    ] {
        let [old, new] =
            [&before, &now].map(|it| with(it, |it| Mark::of(it, &mut Numbering::default(), false)));
        let is_paired = super::pair(&[&old], &[&new])[0].is_some();
        let for_command =
            !is_paired || Places::of(&[&old]).lack(&new) || old.severity < new.severity;
        let mut known = Known::default();
        with(&before, |it| known.add(it));
        known.sort();
        let for_operator = with(&now, |it| known.judge(it, None));
        assert_eq!(
            [for_command, for_operator],
            [expected; 2],
            "{before} to {now}"
        );
    }
    let accepted = number(&zap("HIGH", &["/a?q=1", "/b"]));
    assert_eq!(accepted, number(&zap("HIGH", &["/b", "/a?q=2"])));
    assert_ne!(accepted, number(&zap("HIGH", &["/a", "/b", "/c"])));
}

fn read(file: &[u8], piece: usize) -> Result<Vec<Value>, String> {
    let (mut reader, mut found) = (Reader::new(1 << 20), Vec::new());
    let mut keep = |finding: &Finding| found.push(finding.whole());
    for piece in file.chunks(piece) {
        reader.push(piece, &mut keep)?;
    }
    let count = reader.finish(&mut keep)?;
    assert_eq!(count, found.len());
    Ok(found)
}

#[test]
fn a_file_reads_the_same_in_any_pieces_and_no_part_of_it_reads_as_a_file() {
    let file =
        r#"[ {"name": "é]}\"\ud83d\ude00", "n": [-1.5e+3, 0, true, null]},{} , {"a": {"b": []}}]"#;
    let expected: Vec<Value> = serde_json::from_str(file).unwrap();
    for piece in 1..=file.len() {
        assert_eq!(
            read(file.as_bytes(), piece).as_ref(),
            Ok(&expected),
            "{piece}"
        );
    }
    for length in 1..file.len() {
        let error = read(&file.as_bytes()[..length], 7).unwrap_err();
        assert!(error.contains("cut off"), "{length}: {error}");
    }
    assert_eq!(read(b"\xef\xbb\xbf[\r\n]\r\n", 1), Ok(Vec::new()));
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_without_its_text() {
    let huge = format!(r#"[{{"hunter2": "{}"}}]"#, "x".repeat(1 << 20));
    let wide = format!(r#"[{{"hunter2": [{}0]}}]"#, "0,".repeat(20_000));
    let deep = format!(r#"[{{"hunter2": {}"#, "[".repeat(200));
    for (file, expected) in [
        (&b""[..], "is empty"),
        (b"null", "expected a JSON array"),
        (b"<Error>hunter2</Error>", "expected a JSON array"),
        (b"{\"hunter2\": []}", "expected a JSON array"),
        (b"\xff\xfe[\0]\0", "UTF-16"),
        (
            b"[{}, {\"name\": \"caf\xe9\"}]",
            "finding 2 is not valid UTF-8",
        ),
        (b"[{}, \"hunter2\"]", "finding 2 is not a JSON object"),
        (b"[{},]", "a comma after the last finding"),
        (b"[{} {}]", "after finding 1"),
        (b"[][{}]", "goes on after"),
        (b"[{\"a\": hunter2}]", "finding 1: expected value"),
        (huge.as_bytes(), "finding 1 is larger than 1 MiB"),
        (wide.as_bytes(), "too many values"),
        (deep.as_bytes(), "recursion limit"),
    ] {
        let error = read(file, 4096).unwrap_err();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{expected}: {error}"
        );
    }
}

#[test]
fn an_unknown_severity_is_high() {
    for (severity, expected) in [
        (json!("low"), Severity::Low),
        (json!("INFORMATIONAL"), Severity::Informational),
        (json!("CRITICAL"), Severity::High),
        (json!(null), Severity::High),
    ] {
        assert_eq!(
            with(&finding(json!({"severity": severity})), |it| it.severity()),
            expected
        );
    }
}

#[test]
fn no_secret_is_in_a_summary_or_a_redacted_finding() {
    for changes in [
        json!({"attributes": {"offender": "hunter2", "line": "key = hunter2"}, "description": "found hunter2"}),
        json!({"attributes": {"offender": "pin", "line": "hunter2 pin"}}),
        json!({"attributes": {"password": "hunter2"}, "name": "root:hunter2"}),
        json!({"attributes": {"request": "Cookie: hunter2", "extracted_results": ["hunter2"]}}),
        json!({"attributes": {"zap_finding_urls": [{"uri": "/", "evidence": "hunter2"}]}}),
        json!({"location": "https://h.test/a?key=hunter2", "attributes": {"matched_at": "http://h.test?a=1&b=hunter2"}}),
        json!({"location": "https://ci:hunter2@git.test/a", "attributes": {"commit": "at https://hunter2@git.test"}}),
    ] {
        let shown = with(&finding(changes), |it| {
            format!("{:?} {}", it.summary(), it.redacted())
        });
        assert!(
            !shown.contains("hunter2") && shown.contains("[redacted]"),
            "{shown}"
        );
    }
    let plain = finding(
        json!({"location": "https://a.test/@me", "references": [{"value": "https://bugs.test/?id=1"}], "attributes": {"line": 3, "request": null}}),
    );
    assert_eq!(with(&plain, |it| it.redacted()), plain);
}
