//! Seeded files, read here and by the real kubectl.
//!
//! `FLOTILLA_TEST_SEED` gives other files, and `FLOTILLA_TEST_COUNT` more of them.

mod writer;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use fastrand::Rng;
use serde_json::{Value, json};
use testbed::programs::{self, KUBECTL};

use crate::writer::Writer;

const FILES_IN_A_RUN: usize = 4000;
/// `--local` needs no server. This one keeps kubectl from looking for a default.
const KUBECONFIG: &str = "{apiVersion: v1, kind: Config, current-context: none,
  contexts: [{name: none, context: {cluster: none}}],
  clusters: [{name: none, cluster: {server: 'https://127.0.0.1:1'}}]}";

fn json_object(writer: &mut Writer) -> String {
    #[rustfmt::skip]
    let spec = writer.pick(&[
        "{}", "[1, 2.0, 1e3, -0, 0.1]", "12345678901234567890", "1e400", r#""a\/b""#, r#""\ud83d\ude00""#,
        r#""\ud83d""#, "\"a\u{85} b\u{2028}\"", r#"{"a": {"b": 1}, "a": {"c": 2}}"#, r#"{"<<": {"a": 1}}"#,
        "[1,]", "yes", "\t\"\x7f\"",
    ]);
    format!(r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {{"name": "j"}}, "spec": {spec}}}"#)
}

fn object(writer: &mut Writer, levels: u32) -> String {
    let head = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}";
    match writer.random.u8(..8) {
        0 => json_object(writer),
        1 if levels > 0 => {
            let kind = writer.pick(&[
                "List",
                "PodList",
                "ConfigMap",
                "AllowList\nmetadata: {name: x}",
            ]);
            let key = writer.mostly(&["items", "Items", "\"\\x69tems\"", "!!binary aXRlbXM="]);
            let mut text = format!("apiVersion: v1\nkind: {kind}\n{key}:");
            for _ in 0..writer.random.usize(..3) {
                let item = match writer.is_odd() {
                    true => writer
                        .pick(&["metadata: {name: q}", "{kind: Pod, metadata: {}}", "~", "1"])
                        .into(),
                    false => object(writer, levels - 1),
                };
                text += &format!("\n- {}", item.replace('\n', "\n  "));
            }
            text
        }
        _ => {
            let anchors = writer.pick(&[
                "",
                "\nx: [&a {k: 0, o: 0}, &b {o: 1}]",
                "\nx: [&a 1e6, &b [{o: 1}]]",
            ]);
            let items = writer.mostly(&[
                "",
                "\nitems: []",
                "\nitems: a",
                "\n<<: {items: [{metadata: {}}]}",
            ]);
            format!("{head}{anchors}{items}\nspec:{}", writer.block(3, 2))
        }
    }
}

fn file(random: &mut Rng) -> Vec<u8> {
    let rarity = random.choice([6, 15, 40]).unwrap();
    let writer = &mut Writer { random, rarity };
    #[rustfmt::skip]
    let separators = [
        "\n---\n", "\n--- # c\n", "\n---#c\n", "\n---\n---\n", "\n...\n---\n", "\n...\n", "\n", "\n--- ",
        "\n---\n\u{feff}", "\n\u{feff}---\n", "\n--- # c\rx: 1\n", "\n---\u{a0}\n", "\n----\n",
    ];
    let mut text =
        String::from(writer.mostly(&["", "---\n", "# c\n", "\n  ", "%YAML 1.1\n---\n", "---#c\n"]));
    let is_json = writer.random.u8(..8) == 0;
    for index in 0..writer.random.usize(1..4) {
        text += match index {
            0 => "",
            _ if is_json => writer.mostly(&["\n", "", " ", "\n---\n", "\n# c\n"]),
            _ => writer.mostly(&separators),
        };
        text += &if is_json {
            json_object(writer)
        } else {
            object(writer, 2)
        };
    }
    text += writer.pick(&["\n", "\n", ""]);
    let text = writer
        .damage(text)
        .replace('\n', writer.pick(&["\n", "\n", "\r\n"]));
    let marked = format!("\u{feff}{text}");
    let mut bytes: Vec<u8> = match writer.random.u8(..8) {
        0 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        2 => marked.into(),
        _ => text.into(),
    };
    if writer.is_odd() && writer.is_odd() {
        bytes.insert(writer.random.usize(..=bytes.len()), 0xe9);
    }
    bytes
}

fn path_of(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("files/{index:06}a.yaml"))
}

/// Saves the files, and gives the objects that kubectl finds in each. `patch` reads as `apply` does.
fn objects_of_kubectl(folder: &Path, files: &[Vec<u8>]) -> Vec<Vec<Value>> {
    let path = |name: &str| folder.join(name);
    fs::create_dir(path("files")).unwrap();
    fs::write(path("kubeconfig"), KUBECONFIG).unwrap();
    // kubectl does not say where an object is from, so a marker follows each file.
    let marker = json!({"apiVersion": "v1", "kind": "EndOfFile"});
    for (index, bytes) in files.iter().enumerate() {
        fs::write(path_of(folder, index), bytes).unwrap();
        fs::write(path(&format!("files/{index:06}b.json")), marker.to_string()).unwrap();
    }
    let output = Command::new(programs::find_pinned(KUBECTL).unwrap())
        .current_dir(folder)
        .envs([("HOME", path("")), ("KUBECONFIG", path("kubeconfig"))])
        .args(
            "patch --local --kubeconfig=kubeconfig -f files --type=json --patch=[] -o json"
                .split(' '),
        )
        .output()
        .unwrap();
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let objects: Vec<Value> = objects.map(Result::unwrap).collect();
    let mut found = Vec::from_iter(objects.split(|it| *it == marker).map(<[_]>::to_vec));
    found.pop();
    assert_eq!(
        found.len(),
        files.len(),
        "{:.2000}",
        String::from_utf8_lossy(&output.stderr)
    );
    found
}

/// kubectl rounds an integer beyond 63 bits to a float.
fn is_same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            // `patch`, unlike `apply`, prints an item's `items: null` as an empty list.
            let is_alike = |(key, a): (&String, &Value)| {
                is_same(a, &b[key]) || (key == "items" && a.is_null() && b[key] == json!([]))
            };
            a.keys().eq(b.keys()) && a.iter().all(is_alike)
        }
        (Value::Number(a), Value::Number(b)) if !a.is_i64() && !b.is_i64() => {
            a.as_f64() == b.as_f64()
        }
        _ => ours == theirs,
    }
}

#[test]
fn what_kubectl_would_apply_is_read_alike_or_refused() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let mut random = Rng::with_seed(setting("FLOTILLA_TEST_SEED", 1) as u64);
    let count = setting("FLOTILLA_TEST_COUNT", FILES_IN_A_RUN);
    let (mut alike, mut refused, mut differences) = (0, 0, Vec::new());
    for start in (0..count).step_by(FILES_IN_A_RUN) {
        let files = Vec::from_iter(
            (start..count)
                .take(FILES_IN_A_RUN)
                .map(|_| file(&mut random)),
        );
        let folder = tempfile::tempdir().unwrap();
        for (index, theirs) in objects_of_kubectl(folder.path(), &files)
            .into_iter()
            .enumerate()
        {
            let mut parts = Vec::new();
            manifests::read_file(&path_of(folder.path(), index), &mut |part| parts.push(part));
            let ours = Vec::from_iter(parts.iter().flatten().map(|manifest| &manifest.value));
            let errors = Vec::from_iter(parts.iter().filter_map(|part| part.as_ref().err()));
            assert!(errors.iter().all(|error| error.origin.line > 0));
            // An object without metadata has no name, and cannot be applied.
            let mut theirs = theirs
                .iter()
                .filter(|object| object["metadata"].is_object())
                .peekable();
            if theirs.peek().is_none() {
                continue;
            }
            // kubectl stops at its first error, so we may find more objects than it does.
            let mut unmatched = ours.iter();
            match theirs.find(|theirs| !unmatched.any(|ours| is_same(ours, theirs))) {
                None => alike += 1,
                Some(_) if !errors.is_empty() => refused += 1,
                Some(missed) => {
                    let text = encoding_rs::UTF_8.decode(&files[index]).0;
                    differences.push(format!(
                        "{text:?}\n  kubectl: {missed}\n  ours: {}",
                        json!(ours)
                    ));
                }
            }
        }
    }
    println!(
        "{count} files: {alike} alike, {refused} refused, {} different",
        differences.len()
    );
    differences.sort_by_key(String::len);
    differences.truncate(20);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(
        alike > count / 3 && refused < alike / 8,
        "too few files were compared"
    );
}
