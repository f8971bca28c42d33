//! Seeded CEL policies give the plain mode's results. `FLOTILLA_TEST_SEED` and `FLOTILLA_TEST_COUNT`
//! choose others, and more.

use fastrand::Rng;
use flotilla_policy::gatekeeper::{Constraint, EnforcementPoint, Options, Template};
use serde_json::{Value, json};

use crate::{constraint, evaluate_list, on_large_stack, plain, template_document};

/// In a form, `B` is a condition, `T` a text, `L` a list and `V` any value. `@` is a macro's variable.
#[rustfmt::skip]
const FORMS: [(char, &[&str], &[&str]); 4] = [
    ('B', &["true", "false", "has(object.spec)", "has(object.metadata.labels)", "has(request.name)", "has(request.namespace)",
            "namespaceObject == null", "oldObject == null", "object.kind == 'Pod'", "has(variables.params.flag)", "variables.params.flag"],
          &["!(B)", "(B && B)", "(B || B)", "(B ? B : B)", "(V == V)", "(V != V)", "(V == null)", "(V == 'a')", "(T in L)", "(T in ['Pod', 'a'])",
            "('a' in V)", "has(V.a)", "has(V.b)", "V.?a.hasValue()", "(V.?a == V.?b)", "(size(V) > 1)", "(type(V) == string)", "(T < T)",
            "L.all(@, B)", "L.exists(@, B)", "L.exists_one(@, B)", "V.all(@, B)", "V.exists(k, @, B)", "T.startsWith(T)", "dyn(V)",
            "(V in L)", "(V in V)", "T.endsWith('b')", "T.contains(T)", "(object.spec.a == V)"]),
    ('T', &["'a'", "'b'", "object.kind", "object.apiVersion", "object.metadata.name", "request.name", "request.namespace", "request.kind.kind",
            "request.operation", "object.metadata.namespace", "variables.params.key"],
          &["(T + T)", "(B ? T : T)", "string(V)", "string(size(V))", "L.join(T)", "T.upperAscii()", "T.replace('a', 'c')", "V.?a.orValue(T)", "'%s'.format([V])", "dyn(V)"]),
    ('L', &["[]", "object.spec.list", "variables.params.keys"],
          &["[V]", "[V, V]", "[?V.?a]", "dyn([V.?b])", "(L + L)", "(B ? L : L)", "L.filter(@, B)", "L.map(@, V)", "L.map(@, B, T)", "V.map(@, T)",
            "V.transformList(k, @, V)", "L.sortBy(@, T)", "L.distinct()", "L.flatten()", "dyn(V)"]),
    ('V', &["object", "object.spec", "object.spec.a", "object.spec.b", "object.metadata", "object.metadata.labels", "namespaceObject",
            "namespaceObject.metadata.labels", "oldObject", "request", "variables.anyObject.spec", "variables.params", "variables.first", "@", "@"],
          &["V.a", "V.b", "V[T]", "V[0]", "V[?T].orValue(V)", "V.?a.or(V.?b).value()", "V.?a.optMap(@, V).orValue(V)", "L.first().orValue(V)",
            "{'a': V}", "{T: V, ?'b': V.?a}", "V.transformMap(k, @, V)", "(B ? V : V)", "variables.params.?none", "B", "T", "L"]),
];

/// `depth` is how much further it may nest, and `locals` how many macros it stands in.
fn expression(rng: &mut Rng, sort: char, depth: u32, locals: usize) -> String {
    let (_, leaves, others) = FORMS.iter().find(|form| form.0 == sort).unwrap();
    let forms = if depth == 0 || rng.u8(..5) == 0 {
        leaves
    } else {
        others
    };
    let (mut text, mut locals) = (String::new(), locals);
    let form = forms[rng.usize(..forms.len())];
    let mut letters = form.chars().peekable();
    while let Some(letter) = letters.next() {
        let is_alone = !text.ends_with(char::is_alphabetic)
            && !letters.peek().is_some_and(char::is_ascii_lowercase);
        match letter {
            '@' if form != "@" => {
                text += &format!("x{locals}");
                locals += 1;
            }
            '@' if locals == 0 => text += "object.spec.a",
            '@' => text += &format!("x{}", rng.usize(..locals)),
            'B' | 'T' | 'L' | 'V' if is_alone => {
                text += &expression(rng, letter, depth - 1, locals)
            }
            _ => text.push(letter),
        }
    }
    if sort == 'V' {
        format!("dyn({text})")
    } else {
        text
    }
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 10 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.u8(..2).into(),
        3 | 4 => json!(rng.choice(["a", "b", "c", "d", "ab", "", "web-7f9c8-aaaaa"])),
        5 => (0..rng.u8(..3)).map(|_| value(rng, depth - 1)).collect(),
        _ => {
            let keys = ["a", "b"].into_iter().filter(|_| rng.u8(..4) > 0);
            let keys = Vec::from_iter(keys).into_iter();
            keys.map(|key| (key, value(rng, depth - 1))).collect()
        }
    }
}

/// Each with its Namespace. Most differ from the one before in one place.
fn objects(rng: &mut Rng) -> Vec<(Value, Option<Value>)> {
    let mut object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"a": {"a": "a"}, "b": {}, "list": []}});
    let step = |_| {
        let (metadata, label) = (&mut object["metadata"], rng.choice(["a", "b"]));
        metadata["name"] = json!(rng.choice([
            "web-7f9c8-aaaaa",
            "web-7f9c8-bbbbb",
            "web-7f9c8-ccccc",
            "a",
            ""
        ]));
        match rng.u8(..9) {
            0 => metadata["namespace"] = json!(rng.choice(["", "a", "b"])),
            1 => metadata["labels"] = json!({"a": label}),
            2 => object["kind"] = json!(rng.choice(["Pod", "Service"])),
            3 => object["spec"]["list"] = (0..rng.u8(..3)).map(|_| value(rng, 1)).collect(),
            4..7 => object["spec"][label.unwrap()] = value(rng, 2),
            _ => {}
        }
        let name = object["metadata"]["namespace"]
            .as_str()
            .filter(|it| !it.is_empty());
        let namespace = name.map(|name| json!({"metadata": {"name": name, "labels": {"a": name}}}));
        (object.clone(), namespace)
    };
    (0..40).map(step).collect()
}

fn load(code: &Value, options: &Options) -> Constraint {
    let target = json!({"code": [{"engine": "K8sNativeValidation", "source": code}]});
    let document = template_document(target, json!({"legacySchema": true}));
    let spec = json!({"parameters": {"flag": false, "key": "a", "keys": ["a", "b"]}});
    constraint(
        Template::load(&document, options).unwrap(),
        spec,
        EnforcementPoint::Audit,
    )
    .unwrap()
}

#[test]
fn random_policies_give_the_results_of_the_plain_mode() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, count) = (
        setting("FLOTILLA_TEST_SEED", 0),
        setting("FLOTILLA_TEST_COUNT", 600),
    );
    on_large_stack(move || {
        let mut telling = 0;
        for seed in first..first + count {
            let rng = &mut Rng::with_seed(seed);
            let [first, condition, test, message] = [('V', 2), ('B', 1), ('B', 3), ('T', 2)]
                .map(|(sort, depth)| expression(rng, sort, depth, 0));
            let conditions = rng
                .bool()
                .then(|| json!({"name": "c", "expression": format!("!({condition})")}));
            let code = json!({
                "failurePolicy": rng.choice(["Fail", "Ignore"]),
                "variables": [{"name": "first", "expression": first.replace("variables.first", "object")}],
                "matchCondition": Vec::from_iter(conditions),
                "validations": [{"expression": test}, {"expression": "false", "messageExpression": message}],
            });
            let objects = objects(rng);
            let [found, mut wanted] = [Options::default(), plain()].map(|options| {
                let verdicts = evaluate_list(&load(&code, &options), &objects).into_iter();
                Vec::from_iter(verdicts.map(|it| (it.messages, it.failure)))
            });
            for ((found, wanted), object) in found.iter().zip(&wanted).zip(&objects) {
                assert_eq!(found, wanted, "seed {seed}\n{code:#}\n{object:?}");
            }
            wanted.dedup();
            telling += u64::from(wanted.len() > 1);
        }
        assert!(
            telling > count / 3,
            "only {telling} policies tell any objects apart"
        );
    });
}
