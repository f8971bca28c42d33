use std::path::Path;

use serde_json::{Value, json};

use crate::{file::read_bytes, manifest::Manifest, origin::Unreadable};

mod foreign;
mod locate;
mod random;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n";
const POD_JSON: &str = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}"#;

fn read(name: &str, bytes: impl Into<Vec<u8>>) -> Vec<Result<Manifest, Unreadable>> {
    let mut all = Vec::new();
    read_bytes(Path::new(name), bytes.into(), &mut |one| all.push(one));
    all
}

/// `Kind@line` for each object, and the message for each error.
fn outline(name: &str, bytes: impl Into<Vec<u8>>) -> Vec<String> {
    let describe = |one: Result<Manifest, Unreadable>| match one {
        Ok(manifest) => format!(
            "{}@{}",
            manifest.value["kind"].as_str().unwrap(),
            manifest.origin.line
        ),
        Err(error) => error.to_string(),
    };
    read(name, bytes).into_iter().map(describe).collect()
}

/// UTF-8 without and with a byte order mark, and UTF-16 in both orders.
fn encodings(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{text}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    [
        text.into(),
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}

fn spec(yaml: &str) -> Value {
    read("f", format!("{POD}{yaml}")).remove(0).unwrap().value["spec"].take()
}

#[test]
fn every_encoding_gives_the_same_object() {
    let yaml = format!("{POD}spec: |\n  é\n  😀\n");
    let expected =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": "é\n😀\n"});
    for text in [yaml, serde_json::to_string_pretty(&expected).unwrap()] {
        for text in [
            text.clone(),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
        ] {
            for bytes in encodings(&text) {
                assert_eq!(
                    read("f", bytes).remove(0).unwrap().value,
                    expected,
                    "{text:?}"
                );
            }
        }
    }
}

#[test]
fn carriage_returns_alone_give_the_lines_that_line_feeds_give() {
    let cases = [
        ("f", format!("# A Pod.\n---\n{POD}"), "Pod@3"),
        ("f", format!("{POD}a: b: c\nd: e\n"), "f:5: invalid YAML"),
        ("f", format!("{POD}a: [\n"), "f:5: invalid YAML"),
        ("f", format!("{POD}a: \0\n"), "f:5: a zero byte"),
        ("f", format!("\n[{POD_JSON},\n{POD_JSON}]\n"), "Pod@3"),
        (
            "f.json",
            "{\n\"a\": 1,\n\"b\" 2\n}\n".to_owned(),
            "f.json:3: invalid JSON",
        ),
    ];
    for (name, text, last) in cases {
        let found = outline(name, text.replace('\n', "\r"));
        assert!(found.last().unwrap().starts_with(last), "{found:?}");
        assert_eq!(found, outline(name, text));
    }
    let two = outline("f", format!("{POD}---\n{POD}").replace('\n', "\r"));
    assert!(two[0].starts_with("f:6: kubectl would ignore"), "{two:?}");
}

#[test]
fn objects_are_found_with_their_lines() {
    let cases = [
        (
            "helm output",
            format!("---\n# Source: empty\n---\n\n---\n{POD}---# next\n{POD}...\n"),
            vec!["Pod@6", "Pod@11"],
        ),
        (
            "joined with marks",
            format!("\u{feff}{POD}---\n\u{feff}{POD}"),
            vec!["Pod@1", "Pod@6"],
        ),
        (
            "JSON lines",
            format!("{POD_JSON}\n\n{POD_JSON}\n"),
            vec!["Pod@1", "Pod@3"],
        ),
        (
            "JSON between markers",
            format!("{POD_JSON}\n---\n{POD_JSON}\n"),
            vec!["Pod@1", "Pod@3"],
        ),
        (
            "JSON and a comment",
            format!("{POD_JSON}\n# end\n"),
            vec!["Pod@1"],
        ),
        (
            "JSON array",
            format!("[\n{POD_JSON},\n{POD_JSON}]"),
            vec!["Pod@2", "Pod@3"],
        ),
        (
            "flow YAML",
            "{apiVersion: v1, kind: Pod}".to_owned(),
            vec!["Pod@1"],
        ),
        (
            "YAML List",
            format!("apiVersion: v1\nitems:\n- {POD_JSON}\n- {POD_JSON}\nkind: List\n"),
            vec!["Pod@3", "Pod@4"],
        ),
        (
            "named List",
            format!("apiVersion: v1\nkind: List\nmetadata: {{name: x}}\nitems: [{POD_JSON}]"),
            vec!["Pod@4"],
        ),
        (
            "empty List",
            "apiVersion: v1\nitems:\nkind: List\n".to_owned(),
            vec![],
        ),
        (
            "typed list",
            "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"items\":[\n{},\n{}]}".to_owned(),
            vec!["Pod@2", "Pod@3"],
        ),
        (
            "items on any kind",
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: x}}\nitems:\n- {POD_JSON}"),
            vec!["Pod@5"],
        ),
    ];
    for (name, text, expected) in cases {
        assert_eq!(outline("f", text), expected, "{name}");
    }
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let read = spec(
        "spec: [yes, Off, 'no', ~, 0644, 0x1F, 1_000, -7, 2.0, 1e3, 0.5, 089, 1.2.3, 500m, -inf, 2026-01-02, !!str 5, 9007199254740993]",
    );
    let expected = json!([
        true,
        false,
        "no",
        null,
        420,
        31,
        1000,
        -7,
        2,
        1000,
        0.5,
        89,
        "1.2.3",
        "500m",
        "-inf",
        "2026-01-02",
        "5",
        9007199254740993u64
    ]);
    assert_eq!(read, expected);
    assert_eq!(
        spec("spec: {on: 1, 80: 2, a: 3, a: 4}"),
        json!({"true": 1, "80": 2, "a": 4})
    );
}

#[test]
fn line_breaks_and_tags_mean_what_they_mean_to_kubectl() {
    let cases = [
        (
            "spec:\n  a: 1 # note\u{2028}  b: 2",
            json!({"a": 1, "b": 2}),
        ),
        ("spec:\n  a: 1 # note\u{85}  b: 2", json!({"a": 1, "b": 2})),
        ("spec:\n  !!merge <<: {a: 1}", json!({"a": 1})),
        ("spec:\n  ! <<: {a: 1}", json!({"a": 1})),
        ("spec:\n  '<<': {a: 1}", json!({"<<": {"a": 1}})),
        (
            "spec: {!!binary YQ==: !!binary /w==}",
            json!({"a": "\u{fffd}"}),
        ),
        ("spec: |\n  no last line feed", json!("no last line feed\n")),
        (
            "spec: {1e6: a, 0.123456789: b}",
            json!({"1e+06": "a", "0.12345679": "b"}),
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(spec(text), expected, "{text:?}");
    }
}

#[test]
fn anchors_and_merges_are_resolved() {
    let read = spec(
        "x: &x {a: 1, b: 1}\nz: &z {a: 2, c: 2}\nspec:\n- *x\n- {<<: *x, b: 3}\n- {<<: [*x, *z]}\n",
    );
    assert_eq!(
        read,
        json!([{"a": 1, "b": 1}, {"a": 1, "b": 3}, {"a": 1, "b": 1, "c": 2}])
    );
}

#[test]
fn a_bad_part_is_named_and_the_rest_is_read() {
    let laughs: String = (1..30)
        .map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}, *l{0}]\n", level - 1))
        .collect();
    let alias_tower: String = (1..200)
        .map(|level| format!("l{level}: &l{level} [*l{}]\n", level - 1))
        .collect();
    let cases = [
        ("a: b: c\n".to_owned(), "f:1: invalid YAML"),
        (
            format!("{POD}\u{feff}spec: 1\n"),
            "f:5: unsupported YAML: a line starts with a byte order mark",
        ),
        (
            "replicas: 3\n".to_owned(),
            "f:1: not a Kubernetes object: kind",
        ),
        (
            POD.replace("Pod", "Pod."),
            "f:1: \"v1\" and \"Pod.\" cannot be",
        ),
        (
            POD.replace("v1", "'v1 '"),
            "f:1: \"v1 \" and \"Pod\" cannot be",
        ),
        ("just words\n".to_owned(), "f:1: not a Kubernetes object"),
        (
            format!("{POD}{POD}"),
            "f:5: the key \"apiVersion\" stands twice",
        ),
        (
            format!("{POD}spec: {{{{ .Values.x }}}}\n"),
            "f:5: invalid YAML: a key must be text",
        ),
        (
            format!("{POD}  namespace: 2024\n"),
            "f:1: metadata.namespace: it must be a string",
        ),
        (
            format!("{POD}  labels: {{tls: yes}}\n"),
            "f:1: metadata.labels.tls: it must be a string",
        ),
        (
            format!("{POD}spec: .inf\n"),
            "f:5: unsupported YAML: JSON has no number for .inf",
        ),
        (
            format!("{POD}...\n{POD}"),
            "f:6: kubectl would ignore what follows",
        ),
        (
            format!("{POD}spec: {{1: a, '1': b}}\n"),
            "f:5: unsupported YAML: a number or a boolean stands twice",
        ),
        (
            format!("{POD}spec: [!a, b]\n"),
            "f:5: unsupported YAML: a tag needs a space",
        ),
        (
            format!("{POD}spec: \"\x1b\"\n"),
            "f:5: invalid YAML: control characters",
        ),
        (
            format!("{POD}spec: &a [*a]\n"),
            "f:5: invalid YAML: an alias has no finished anchor",
        ),
        (
            format!("{POD}spec: {}\n", "[".repeat(100_000)),
            "f:5: unsupported YAML: it is nested deeper",
        ),
        (
            format!("{POD}spec:\n{}x\n", "- ".repeat(100_000)),
            "f:6: unsupported YAML: it is nested deeper",
        ),
        (
            format!("l0: &l0 x\n{alias_tower}"),
            "f:128: unsupported YAML: it is nested deeper",
        ),
        (
            format!("l0: &l0 x\n{laughs}"),
            "f:12: unsupported YAML: its aliases expand past the limit",
        ),
    ];
    for (bad, expected) in cases {
        let outline = outline("f", format!("{bad}---\n{POD}"));
        assert!(
            outline.len() == 2
                && outline[0].starts_with(expected)
                && outline[1].starts_with("Pod@"),
            "{expected}: {outline:?}"
        );
    }
}

#[test]
fn a_bad_json_line_is_named_and_the_rest_is_read() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    for (bad, expected) in [
        ("{\"kind\": ", "f.jsonl:2: invalid JSON"),
        ("oops", "f.jsonl:2: invalid JSON"),
        (&deep, "f.jsonl:2: it is nested deeper"),
    ] {
        let outline = outline("f.jsonl", format!("{POD_JSON}\n{bad}\n{POD_JSON}\n"));
        assert!(
            outline.len() == 3 && outline[1].starts_with(expected) && outline[2] == "Pod@3",
            "{outline:?}"
        );
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_with_their_line() {
    assert_eq!(
        outline("f", b"a: 1\nb: caf\xe9\n".to_vec()),
        ["f:2: invalid UTF-8; save the file as UTF-8"]
    );
    assert_eq!(
        outline("f", format!("{POD}\0---\n{POD}")),
        ["f:5: a zero byte is not text; save the file as UTF-8"]
    );
}

#[test]
fn damaged_files_give_errors_with_real_lines_and_no_panic() {
    let samples = [
        format!("{POD}x: &x {{a: [1, \"é\"]}}\ny:\n  <<: *x\n---\n{POD}"),
        format!("{POD_JSON}\n[{POD_JSON},\n{POD_JSON}]\n"),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let mut bytes = random.choice(&samples).unwrap().clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(2..bytes.len());
            bytes[at] = *random.choice(b"{}[]:,-&*!|>\"'#%\n\t \xc3").unwrap();
        }
        let lines = bytes.split(|byte| *byte == b'\n').count();
        for error in read("f", bytes.clone()).into_iter().filter_map(Result::err) {
            assert!(
                (1..=lines + 1).contains(&error.origin.line),
                "{error} in {:?}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}
