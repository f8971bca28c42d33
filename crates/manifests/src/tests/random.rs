//! Seeded objects in every notation, whole and cut short.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{encodings, read};

fn text(random: &mut Rng) -> String {
    let pieces = [
        "a", "no", "010", "<<", "- ", ": ", " #", "&a", "*a", "\"", "\\", "\n", "\n---\n", "\n{",
        "\r", "é", "😀",
    ];
    (0..random.usize(..4))
        .filter_map(|_| random.choice(pieces))
        .collect()
}

fn value(random: &mut Rng, levels: usize) -> Value {
    let width = random.usize(..4);
    match random.u8(..if levels == 0 { 5 } else { 9 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.i64(..) >> random.u32(..64)).into(),
        3 => (f64::from(random.i32(..)) + 0.5).into(),
        4 => text(random).into(),
        5 | 6 => (0..width).map(|_| value(random, levels - 1)).collect(),
        _ => (0..width)
            .map(|_| (text(random), value(random, levels - 1)))
            .collect(),
    }
}

fn objects(random: &mut Rng) -> Vec<Value> {
    let count = random.usize(1..4);
    let object = |_| json!({"apiVersion": "v1", "kind": "Pod", "spec": value(random, 4)});
    (0..count).map(object).collect()
}

/// Block-style YAML, to follow a key, a dash or `---`.
fn block(value: &Value, indent: usize) -> String {
    let line = |head: String, inner| format!("\n{:indent$}{head}{}", "", block(inner, indent + 2));
    match value {
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .map(|item| line("-".to_owned(), item))
            .collect(),
        Value::Object(fields) if !fields.is_empty() => fields
            .iter()
            .map(|(key, field)| line(format!("{}:", json!(key)), field))
            .collect(),
        other => format!(" {other}"),
    }
}

fn notations(objects: &[Value]) -> [String; 7] {
    let each = |write: fn(&Value) -> String| objects.iter().map(write).collect::<String>();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    [
        each(|object| format!("{object}\n")),
        each(|object| format!("{object:#}\n")),
        each(|object| format!("---\n{object}\n")),
        each(|object| format!("---{}\n", block(object, 0))),
        json!(objects).to_string(),
        format!("{list:#}"),
        block(&list, 0),
    ]
}

#[test]
fn every_notation_and_encoding_gives_the_same_objects() {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        let objects = objects(&mut random);
        for text in notations(&objects) {
            let text = text.replace('\n', random.choice(["\n", "\r\n"]).unwrap());
            let bytes = random.choice(encodings(&text)).unwrap();
            let values = read("f", bytes)
                .into_iter()
                .map(|one| one.expect(&text).value);
            assert_eq!(values.collect::<Vec<_>>(), objects, "{text}");
        }
    }
}

#[test]
fn json_that_is_cut_short_keeps_its_whole_lines_and_is_reported() {
    let mut random = Rng::with_seed(2);
    for _ in 0..500 {
        let objects = objects(&mut random);
        let [lines, ..] = notations(&objects);
        let cut = &lines[..lines.floor_char_boundary(random.usize(1..lines.len()))];
        let whole = cut
            .lines()
            .zip(lines.lines())
            .filter(|(cut, line)| cut == line)
            .count();
        let outcomes = read("f.jsonl", cut).into_iter().map(|one| {
            one.map(|manifest| manifest.value)
                .map_err(|error| error.origin.line)
        });
        let mut expected: Vec<_> = objects[..whole].iter().cloned().map(Ok).collect();
        expected.extend((cut.lines().count() > whole).then_some(Err(whole + 1)));
        assert_eq!(outcomes.collect::<Vec<_>>(), expected, "{cut}");
    }
}
