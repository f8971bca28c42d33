use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::Detail;

const KEYS: [&str; 4] = ["a", "b", "é\"", ""];

fn random_value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 6 } else { 12 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(..).into(),
        3 => rng.u64(..).into(),
        4 => rng.f64().into(),
        5 => "\nx".repeat([0, 1, 127, 128, 300][rng.usize(..5)]).into(),
        6 | 7 => (0..rng.usize(..3))
            .map(|_| random_value(rng, depth - 1))
            .collect(),
        _ => random_object(rng, depth - 1),
    }
}

fn random_object(rng: &mut Rng, depth: u32) -> Value {
    let keys = &KEYS[..rng.usize(..=KEYS.len())];
    let fields = keys.iter().map(|key| (*key, random_value(rng, depth)));
    fields.collect()
}

fn random_selection(rng: &mut Rng) -> Selection {
    let mut selection = Selection::default();
    for _ in 0..rng.usize(..5) {
        let path: Vec<_> = (0..rng.usize(1..4))
            .map(|_| KEYS.get(rng.usize(..6)).copied())
            .collect();
        let detail = [Detail::Outline, Detail::Text, Detail::Whole][rng.usize(..3)];
        selection.add(&path, detail);
    }
    selection
}

#[test]
fn cutting_down_in_two_steps_equals_cutting_down_at_once() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (object, narrow) = (random_object(rng, 3), random_selection(rng));
        let mut wide = random_selection(rng);
        wide.merge(&narrow);
        assert!(wide.covers(&narrow), "seed {seed}");

        let text = object.to_string();
        let decode =
            |selection| Projection::decode(text.as_bytes(), &[], selection, |_, _| ()).unwrap();
        let whole = Selection::whole();
        assert_eq!(decode(&whole).to_json(), object, "seed {seed}");
        let direct = decode(&narrow);
        assert_eq!(direct, Projection::of(&object, &narrow), "seed {seed}");

        let (wide, mut fingerprint) = (decode(&wide).expand(), Vec::new());
        assert_eq!(wide.to_json(&narrow), direct.to_json(), "seed {seed}");
        wide.fingerprint(&narrow, &mut fingerprint);
        assert_eq!(fingerprint, &*direct.bytes, "seed {seed}");
    }
}

/// Changes some strings and numbers, and now and then a key, without changing the size.
fn alter(rng: &mut Rng, value: &mut Value) {
    match value {
        Value::String(text) if rng.u8(..4) == 0 => *text = text.replace('x', "y"),
        Value::Number(_) if rng.u8(..6) == 0 => *value = rng.u64(..).into(),
        Value::Bool(truth) if rng.u8(..6) == 0 => *truth = !*truth,
        Value::Array(items) => items.iter_mut().for_each(|item| alter(rng, item)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| alter(rng, field));
            if let Some(moved) = (rng.u8(..9) == 0).then(|| fields.remove("b")).flatten() {
                fields.insert("c".into(), moved);
            }
        }
        _ => {}
    }
}

#[test]
fn a_difference_that_does_not_show_cannot_be_read() {
    let mut hidden = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let (one, selection) = (random_object(rng, 3), random_selection(rng));
        let mut other = one.clone();
        alter(rng, &mut other);
        let [a, b] = [&one, &other].map(|it| Projection::of(it, &Selection::whole()).expand());
        if !Difference::between(&a, &b).unwrap().shows_in(&selection) {
            assert_eq!(a.to_json(&selection), b.to_json(&selection), "seed {seed}");
            hidden += usize::from(one != other);
        }
    }
    assert!(hidden > 300, "{hidden}");
}

#[test]
fn a_secret_whose_keys_alone_are_read_loses_its_values() {
    let mut keys = Selection::default();
    keys.add(&[Some("data"), None], Detail::Outline);
    keys.add(&[Some("kind")], Detail::Text);
    let secret = br#"{"kind": "Other", "data": {"password": "aHVudGVyMg=="}, "type": "Opaque"}"#;
    let projection = Projection::decode(secret, &[("kind", "Secret")], &keys, |_, _| ()).unwrap();
    assert_eq!(
        projection.to_json(),
        json!({"kind": "Secret", "data": {"password": ""}})
    );
    assert!(!String::from_utf8_lossy(&projection.bytes).contains("aHVu"));
}

#[test]
fn a_string_is_found_and_overwritten_only_at_its_path() {
    let json = br#"{"a": {"b": "one", "c": "one", "b": "two"}, "b": "two", "n": 1}"#;
    let object = Projection::decode(json, &[], &Selection::whole(), |_, _| ()).unwrap();
    let overwritten = |[parent, key]: [&str; 2], text| {
        let changed = object.expand().overwritten(&[parent], key, text);
        changed.to_json(&Selection::whole())
    };
    let expected = json!({"a": {"b": "new", "c": "one"}, "b": "two", "n": 1});
    assert_eq!(overwritten(["a", "b"], "new"), expected);
    for (path, text) in [
        (["a", "b"], "longer"),
        (["n", "b"], "new"),
        (["x", "b"], ""),
    ] {
        assert_eq!(overwritten(path, text), object.to_json(), "{path:?}");
    }
}

fn decode_whole(json: &[u8]) -> serde_json::Result<Value> {
    Projection::decode(json, &[], &Selection::whole(), |_, _| ()).map(|it| it.to_json())
}

#[test]
fn a_text_is_decoded_exactly_where_serde_json_reads_an_object() {
    let (bytes, mut refused) = (b"\"\\{}[],: \n\x01\x0c\xff\xc3-+.019eEntu", 0);
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let object = json!({"a": random_object(rng, 2), "plain text": "x".repeat(rng.usize(..40))});
        let mut json = [format!("{object}"), format!("{object:#}")][rng.usize(..2)]
            .clone()
            .into_bytes();
        for _ in 0..rng.usize(..3) {
            let (at, length) = (rng.usize(..json.len()), rng.usize(..2));
            let new = rng.choice(bytes).filter(|_| rng.bool());
            json.splice(at..at + length, new.copied());
        }
        let expected = serde_json::from_slice(&json).map(Value::Object);
        refused += usize::from(expected.is_err());
        assert_eq!(
            decode_whole(&json).map_err(|it| it.to_string()),
            expected.map_err(|it| it.to_string()),
            "seed {seed}"
        );
    }
    assert!((2_000..18_000).contains(&refused), "{refused}");
}

#[test]
fn nesting_has_the_limit_of_serde_json() {
    for (depth, is_read) in [(126, true), (127, false), (100_000, false)] {
        let json = format!(r#"{{"a": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert_eq!(serde_json::from_str::<Value>(&json).is_ok(), is_read);
        assert_eq!(decode_whole(json.as_bytes()).is_ok(), is_read, "{depth}");
    }
}

#[test]
fn the_metadata_is_shown_whether_or_not_it_is_selected() {
    let json = br#"{"spec": {"metadata": 1}, "met\u0061data": {"n\u0061me": "a" , "labels": {}}}"#;
    for selection in [Selection::default(), Selection::whole()] {
        let mut seen = Vec::new();
        let see = |key: &[u8], value: &[u8]| seen.push([key, value].join(&b'='));
        Projection::decode(json, &[], &selection, see).unwrap();
        assert_eq!(seen, [&b"name=\"a\""[..], b"labels={}"]);
    }
    let error = decode_whole(br#"{"metadata": []}"#).unwrap_err();
    assert_eq!(error.to_string(), "metadata: it must be a mapping");
}

#[test]
fn replicas_share_their_bytes_and_stay_themselves() {
    let pod = |suffix: &str, filler: &str| {
        let metadata = json!({"generateName": "web-", "name": format!("web-{suffix}")});
        json!({"metadata": metadata, "spec": [filler.repeat(400), suffix]})
    };
    let pods = [pod("abcde", "x"), pod("fgcij", "x"), pod("klmno", "y")];
    let packer = Packer::default();
    let own = pods
        .each_ref()
        .map(|pod| Projection::of(pod, &Selection::whole()));
    let packed = own.each_ref().map(|projection| packer.pack(projection));
    assert_eq!(packed, own);
    assert_eq!(packed.each_ref().map(Projection::to_json), pods);
    assert_ne!(packed[0], packed[1]);
    let is_patch = |it: &Projection| matches!(it.base.as_deref(), Some(packer::Base::Twin(_)));
    assert_eq!(packed.each_ref().map(is_patch), [false, true, false]);
    assert!(packed.iter().all(|it| it.bytes.len() < it.size() / 4));
}

/// There are enough objects for the dictionary to be replaced, and for all to be forgotten.
#[test]
fn packing_never_changes_an_object() {
    let (packer, rng) = (Packer::default(), &mut Rng::with_seed(1));
    let objects = Vec::from_iter((0..3000).map(|_| random_object(rng, 3)));
    let pack = |object| packer.pack(&Projection::of(object, &Selection::whole()));
    let large = json!({"a": "x".repeat(5 << 20)});
    let all = || objects.iter().chain([&large]).chain(&objects);
    for (object, packed) in all().zip(Vec::from_iter(all().map(pack))) {
        assert_eq!(packed.size(), packed.expand().0.len());
        assert_eq!(&packer.pack(&packed).to_json(), object);
    }
}
