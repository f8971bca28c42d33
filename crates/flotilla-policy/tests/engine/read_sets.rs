//! Projections and the memo change no result, and save what they should.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use fastrand::Rng;
use flotilla_policy::{
    FailureKind, Gvk, Inventory, Policy, Reads, Verdict,
    gatekeeper::{Answer, Constraint, Options, Providers},
};
use serde_json::{Value, json};

use crate::{constraint_of, evaluate, evaluate_list, on_large_stack, plain};

pub const PRELUDE: &str = r#"
o := input.review.object
all_containers[c] { c := input.review.object.spec.containers[_] }
all_containers[c] { c := input.review.object.spec.init[_] }
say(x) := {"msg": sprintf("%v", [x])}
"#;

/// Each would go wrong if the analysis missed one way in which a value can matter.
const REGO: &[&str] = &[
    "violation[say(count(all_containers))] { true }",
    "violation[say([c.image | c := all_containers[_]])] { true }",
    "violation[say(c.image)] { c := all_containers[_]; not c.ports }",
    "violation[say(1)] { all_containers[o.spec.containers[0]]; o.spec.containers[0] == o.spec.init[0] }",
    "violation[say(1)] { s := {c | c := o.spec.init[_]}; s[o.spec.containers[_]] }",
    "one := c { c := o.spec.containers[_] }\nviolation[say(one.image)] { true }",
    "pick(x) := x.spec.containers[0]\npick(x) := x.spec.init[0]\nviolation[say(pick(o).image)] { true }",
    "by[c.image] := c { c := o.spec.containers[_] }\nviolation[say(k)] { by[k] }",
    "violation[say(count({c.image: c | c := o.spec.containers[_]}))] { true }",
    "violation[say(k)] { o.spec.containers[_][k] }",
    "violation[say(count(o.spec.containers[_].image))] { true }",
    r#"violation[say(i)] { {"image": i, "name": _} = o.spec.containers[_] }"#,
    "violation[say(a.name)] { [a, _] = o.spec.containers }",
    "violation[say(o.spec[o.spec.pointer][0].name)] { true }",
    "violation[say(c[input.parameters.fields[_]])] { c := o.spec.containers[_] }",
    r#"violation[say(object.get(o, ["spec", "containers", 0, "image"], o.spec.pointer))] { true }"#,
    r#"violation[say(object.get(o.spec, o.spec.path, "none"))] { true }"#,
    "violation[say(c.name)] { c := array.concat(o.spec.containers, o.spec.init)[_] }",
    "violation[say(c.name)] { c := (all_containers | {o.spec})[_] }",
    "violation[say(object.keys(o.spec))] { is_string(o.spec.pointer) }",
    "violation[say(p)] { walk(o.spec, [p, \"a\"]) }",
    "violation[say(1)] { every c in o.spec.containers { c.image == \"a\" } }",
    "violation[say(input.review.namespace)] { input.review.namespaceObject.metadata.labels.team == \"a\" }",
    "f { input.x.pointer == \"init\" }\nviolation[say(1)] { s := o.spec; f with input as {\"x\": s} }",
    "f(_, c) := c.image\nviolation[say(f({}, o.spec.init[_]))] { true }",
    "f(_, c) := c.image\nviolation[say(1)] { f(input.parameters.empty, o.spec.init[_]) == \"a\" }",
    // What is known before the object is.
    r#"violation[say(o.spec.pointer)] { input.review.kind.kind == "Pod" }"#,
    r#"violation[say(o.spec.pointer)] { not o.kind == "Service"; x := o.kind == "Service"; x == false }"#,
    r#"violation[say(o.spec.pointer)] { lower(o.kind) in {"pod"}; not {"Job"}[o.kind] }"#,
    r#"violation[say([o.spec.pointer | o.kind = "Job"])] { true } violation[say(o.spec.init)] { true }"#,
    r#"f := 1 { o.kind == "Job" } else := o.spec.pointer
    violation[say(f)] { not any([o.apiVersion == "v2", false]) }"#,
    // What is printed, and may decide all the same.
    r#"violation[say(1)] { say(o.spec.init[_].name).msg == "x" }"#,
    r#"violation[say(1)] { count(say(o.spec.init[_].image).msg) > 1 }"#,
    r#"violation[say(1)] { count({say(c.name) | c := all_containers[_]}) > 1 }"#,
    r#"violation[say(1)] { {"[\"x\"]"}[say([say(o.spec.init[_].name).msg]).msg] }"#,
    "one := say(c.name) { c := o.spec.containers[_] }\nviolation[one] { false }\nviolation[say(1)] { not one }",
    "by[c.name] := c { c := all_containers[_] }\nviolation[say(1)] { by[_].ports }",
    r#"violation[{"msg": "m", "details": c}] { c := all_containers[_]; c.ports }"#,
    // What is only tested.
    "violation[say(1)] { o.spec.containers[_].image == o.spec.init[_].image }",
    "violation[say(1)] { o.spec.containers[0] == o.spec.init[0]; o.spec.init[0].image != o.spec.init[1].image }",
    "violation[say(upper(i))] { i := o.spec.containers[0].image; not i == o.spec.init[0].image }",
    r#"violation[say(1)] { lower(o.spec.containers[0].image) == o.spec.init[0].image }"#,
    r#"violation[say(1)] { o.spec.init[_].image in {c.image | c := o.spec.containers[_]} | {"a"} }"#,
    r#"violation[say(c.name)] { c := o.spec.init[_]; startswith(c.image, trim_suffix("c*", "*")) }"#,
    r#"violation[say(1)] { strings.any_suffix_match([o.spec.init[0].image], {"a", "x"}) }"#,
    r#"violation[say(1)] { contains(o.spec.init[0].image, o.spec.containers[0].image) }"#,
    r#"violation[say(1)] { o.spec.init[0].image == input.review.namespaceObject.metadata.labels.team }"#,
    // The name.
    "violation[say(o.metadata.name)] { o.spec.init }",
    "violation[say(input.review.name)] { true }",
    "violation[say(o.metadata)] { true }",
    "violation[say(o.metadata[_])] { true }",
    "violation[say(upper(o.metadata.name))] { true }",
    "violation[say(1)] { endswith(say(input.review.name).msg, \"a\") }",
    "violation[say(count(o.metadata.name))] { true }",
    "violation[say(1)] { o.metadata.name == o.spec.twin }",
    "violation[say(1)] { o.metadata.labels[o.metadata.name] }",
    "violation[say(n)] { n := [o.metadata.name, o.spec.twin][_] }",
    "violation[say({o.metadata.name, o.spec.twin})] { true }",
    "violation[say([n | n := {o.metadata.name, o.spec.twin}[_]][0])] { true }",
    "n := o.metadata.name\nn := o.spec.twin\nviolation[say(n)] { true }",
    r#"violation[{"msg": sprintf("%.14s|%x", [o.metadata.name, input.review.name])}] { true }"#,
    r#"violation[{"msg": "m", "details": {"name": o.metadata.name}}] { true }"#,
    r#"violation[{"msg": o.metadata.name}] { true }"#,
];

const CEL: &[&str] = &[
    "string(size(object.spec.containers + object.spec.init))",
    "(object.spec.containers + object.spec.init).filter(c, !has(c.ports)).map(c, c.name).join(',')",
    "object.spec.containers[0] == object.spec.init[0] ? 'same' : 'other'",
    "object.spec.containers[0] in object.spec.init ? 'in' : 'out'",
    "object.spec.map(k, k).join(',')",
    "object.spec.containers.transformList(i, c, c.image + string(i)).join(',')",
    "object.spec.containers.sortBy(c, c.image)[0].name",
    "object.spec.?init[?0].?image.orValue(object.spec.pointer)",
    "object.spec.?init.optMap(l, l[0].name).orValue('none')",
    "object.spec[object.spec.pointer][0].name",
    "object.spec.containers[0][variables.params.fields[0]]",
    "{'a': object.spec.init[0], 'b': object.spec.containers[0]}[object.spec.containers[0].image].name",
    "object.spec.pointer == null ? 'null' : string(object.spec.containers[0].image.size())",
    "[variables.params.?none].map(o, o.orValue('') + object.spec.pointer)[0]",
    "[1].map(i, variables.params.?none).map(o, o.orValue('') + object.spec.pointer)[0]",
    "namespaceObject.metadata.labels.team + request.namespace",
    "'pod ' + object.metadata.name + ', ' + request.name",
    "[object.metadata.name, 'x'].join(object.spec.pointer)",
    "('-' + object.metadata.name).upperAscii()",
    "object.metadata.labels[object.metadata.name]",
    "object.metadata.name == object.spec.twin ? 'twin' : 'single'",
    "object.metadata.transformList(k, v, type(v) == string, v + '').join(',')",
];

fn cel(message: &str) -> Value {
    json!({"validations": [{"expression": "false", "messageExpression": message}]})
}

/// As [`REGO`], for validations that some pods pass.
const CEL_TESTS: &[&str] = &[
    "object.spec.containers.all(c, 'a' + c.name != 'ax')",
    "object.spec.containers.all(c, size('a' + c.image) < 3)",
    "object.spec.containers.map(c, c.name + c.image).join(',') != 'xa'",
    "size(object.spec.containers.filter(c, has(c.ports)).map(c, c.name + c.image)) == 0",
    "!object.spec.containers.exists(c, c.image in variables.params.empty || c.name == 'x')",
    "object.spec.containers.filter(c, variables.params.empty.exists(k, k == c.name) || c.image == 'a') == []",
    "object.spec.containers.all(c, {'ax': false, 'ay': true}['a' + c.name])",
    "object.spec.containers.all(c, c.image in object.spec.init.map(i, i.image))",
    "object.spec.containers.all(c, c.image in {'a': 'b'} || c.image in {object.spec.pointer: 'cc'})",
    "{string(object.spec.containers[0].image): 1}.all(k, k == object.spec.init[0].image)",
    "object.spec.containers.all(c, ['c*'].exists(p, string(c.image).startsWith(p.replace('*', ''))))",
    "object.spec.containers.all(c, ('x' + c.image).endsWith('xa'))",
];

pub fn cel_test(expression: &str) -> Value {
    let message = "object.spec.containers.map(c, c.name + c.image).join(',')";
    json!({"validations": [{"expression": expression, "messageExpression": message}]})
}

fn policies() -> impl Iterator<Item = Value> {
    let rego = REGO.iter().map(|rules| json!(format!("{PRELUDE}{rules}")));
    let messages = CEL.iter().copied().map(cel);
    (rego.chain(messages)).chain(CEL_TESTS.iter().copied().map(cel_test))
}

/// From few choices, so that objects often differ in only one of them.
fn random_pod(rng: &mut Rng) -> Value {
    let names = [
        "web-7f9c8-aaaaa",
        "web-7f9c8-bbbbb",
        "web-7f9c8-cccca",
        "web-7f9c8-longer",
        "web",
    ];
    let containers = |rng: &mut Rng| -> Value {
        let container = |rng: &mut Rng| {
            let [image, name] = [["a", "b", "cc"], ["x", "y", "y"]].map(|of| rng.choice(of));
            match rng.u8(..4) {
                0 => json!({"image": image, "name": name, "ports": [1]}),
                _ => json!({"image": image, "name": name}),
            }
        };
        (0..rng.usize(..3)).map(|_| container(rng)).collect()
    };
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": rng.choice(names), "namespace": rng.choice(["n", "m"]), "labels": {names[0]: "yes"}},
        "spec": {
            "containers": containers(rng), "init": containers(rng), "twin": names[1],
            "pointer": rng.choice(["init", "containers"]), "path": ["init", 0, rng.choice(["name", "image"])],
        },
    });
    let spec = pod["spec"].as_object_mut().unwrap();
    spec.remove(["init", "pointer", "", ""][rng.usize(..4)]);
    pod
}

pub fn assess(constraint: &Constraint, object: &Value) -> Verdict {
    let name = &object["metadata"]["namespace"];
    let team = if object["spec"]["pointer"] == "init" {
        "a"
    } else {
        "b"
    };
    let namespace = json!({"metadata": {"name": name, "labels": {"team": team}}});
    evaluate(constraint, object, Some(namespace), &Inventory::default()).unwrap()
}

fn load_with(code: impl Into<Value>, options: &Options) -> Constraint {
    constraint_of(code, json!({"fields": ["name"], "empty": {}}), options)
}

pub fn load(code: impl Into<Value>) -> Constraint {
    load_with(code, &Options::default())
}

#[test]
fn projections_and_the_memo_change_no_result() {
    on_large_stack(|| {
        let rng = &mut Rng::with_seed(1);
        let pods: Vec<_> = (0..100).map(|_| random_pod(rng)).collect();
        for code in policies() {
            let constraint = load(code.clone());
            let (plain, mut seen) = (load_with(code.clone(), &plain()), Vec::new());
            for pod in &pods {
                let (found, wanted) = (assess(&constraint, pod), assess(&plain, pod));
                assert_eq!(wanted.work.evaluations, 1);
                let [found, wanted] = [found, wanted].map(|it| (it.messages, it.failure));
                assert_eq!(found, wanted, "{code}\n{pod}");
                seen.push(wanted);
            }
            seen.dedup();
            assert!(
                seen.len() > 1,
                "every pod gives the same, so this shows nothing: {code}"
            );
        }
    });
}

#[test]
fn replicas_share_no_result_that_could_differ() {
    on_large_stack(|| {
        let rng = &mut Rng::with_seed(2);
        let mut pods = Vec::new();
        for mut pod in Vec::from_iter((0..15).map(|_| random_pod(rng))) {
            // Each differs from the one before in its name, and may in one more string of the same length.
            let prefix = rng.choice(["w", "web-7f9c8-"]).unwrap();
            for suffix in ["aaaaa", "bbbbb", "cccca", "ddddd"] {
                pod["metadata"]["name"] = format!("{prefix}{suffix}").into();
                let place = rng.choice(["containers/0/name", "init/0/name", "init/1/name", "none"]);
                if let Some(name) = pod.pointer_mut(&format!("/spec/{}", place.unwrap())) {
                    *name = json!(rng.choice(["x", "y"]));
                }
                pods.push((pod.clone(), None));
            }
        }
        for code in policies() {
            let [found, wanted] = [Options::default(), plain()].map(|options| {
                let verdicts = evaluate_list(&load_with(code.clone(), &options), &pods);
                Vec::from_iter(verdicts.into_iter().map(|it| (it.messages, it.failure)))
            });
            assert_eq!(found, wanted, "{code}");
        }
    });
}

#[test]
fn nothing_is_read_of_a_kind_that_the_code_turns_away() {
    let rego = r#"violation[{"msg": input.review.object.data.a}] { input.review.kind.kind == "ConfigMap" }"#;
    let reads = |kind| {
        load(rego)
            .needs(&Gvk::new("v1", kind), None)
            .unwrap()
            .object
    };
    assert!(reads("Secret").is_metadata());
    assert!(reads("ConfigMap").at(&["data", "a"]).is_some());
}

#[test]
fn only_what_can_be_read_is_kept() {
    let rego = |rules: &str| json!(format!("{PRELUDE}{rules}"));
    let cases = [
        (
            rego("violation[say(c.image)] { c := all_containers[_]; not c.ports }"),
            "spec.containers.*.image spec.containers.*.ports? spec.init.*.image spec.init.*.ports?",
        ),
        (
            rego("violation[say(c[input.parameters.fields[_]])] { c := o.spec.containers[_] }"),
            "spec.containers.*.name",
        ),
        (
            rego(
                r#"bad[{"msg": c.name, "field": f}] { c := o.spec[f][_] }
                violation[{"msg": m}] { bad[{"msg": m, "field": "init"}] }"#,
            ),
            "spec.init.*.name",
        ),
        (rego("violation[say(k)] { o.data[k] }"), "data.*?"),
        (
            rego(
                r#"exempt(c) { startswith(c.image, object.get(input.parameters, "exempt", [])[_]) }
                violation[say(c.name)] { c := o.spec.init[_]; not exempt(c) }"#,
            ),
            "spec.init.*.image? spec.init.*.name",
        ),
        (
            cel("(object.spec.a + object.spec.b).filter(c, has(c.ports)).map(c, c.name).join(',')"),
            "spec.a.*.name spec.a.*.ports? spec.b.*.name spec.b.*.ports?",
        ),
    ];
    for (code, expected) in cases {
        let mut paths = load(code.clone()).any_needs().object.paths();
        paths.retain(|path| !Reads::default().paths().contains(path));
        assert_eq!(paths.join(" "), expected, "{code}");
    }
}

#[test]
fn a_policy_too_intricate_to_follow_reads_everything() {
    let doubling =
        (1..40).map(|n| format!("f{n}(x) := {{\"a\": f{0}(x), \"b\": f{0}(x)}}\n", n - 1));
    let nesting = (1..300).map(|n| format!("f{n}(x) := f{}(x)\n", n - 1));
    for (functions, last) in [(doubling.collect::<String>(), 39), (nesting.collect(), 299)] {
        let rules =
            format!("{PRELUDE}f0(x) := x\n{functions}violation[say(1)] {{ f{last}(o.spec) }}");
        assert_eq!(load(rules).any_needs().object, Reads::whole());
    }
}

#[test]
fn replicas_are_evaluated_once_and_keep_their_names() {
    on_large_stack(|| {
        let rego =
            format!("{PRELUDE}violation[say(o.metadata.name)] {{ o.spec.init[_].image == \"a\" }}");
        for code in [
            json!(rego),
            cel("object.spec.init[0].image == 'a' ? object.metadata.name : ''"),
        ] {
            let constraint = load(code);
            for (name, remembered) in [
                ("web-7f9c8-aaaaa", false),
                ("web-7f9c8-bbbbb", true),
                ("web-01", false),
                ("web-02", true),
                ("web-1", false),
                ("web-2", false),
            ] {
                let spec = json!({"init": [{"image": "a", "name": name}]});
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
                let found = assess(&constraint, &pod);
                assert_eq!(
                    (&*found.messages[0].text, found.work.evaluations == 0),
                    (name, remembered)
                );
            }
        }
    });
}

struct Flaky(AtomicUsize);

impl Providers for Flaky {
    fn ask(&self, provider: &str, keys: &[String]) -> Answer {
        let call = self.0.fetch_add(1, Ordering::Relaxed);
        Answer {
            value: json!({"responses": [[keys[0], format!("{provider} {call}")]]}),
            failure: (call == 1).then(|| "it is down".to_owned()),
        }
    }
}

#[test]
fn the_clock_and_providers_are_never_remembered() {
    on_large_stack(|| {
        let options = Options {
            providers: Some(Arc::new(Flaky(AtomicUsize::new(0)))),
            ..Options::default()
        };
        let ask = r#"ask(key) := external_data({"provider": "p", "keys": [key]})
            wrap(key) := ask(key).responses[0][1]
            violation[{"msg": wrap("k")}] { wrap("k") }"#;
        let constraint = constraint_of(ask, json!({}), &options);
        for (message, failure) in [
            ("p 0", None),
            ("", Some(FailureKind::Provider)),
            ("p 2", None),
        ] {
            let found = assess(&constraint, &crate::pod());
            let texts = found.messages.iter().map(|it| &*it.text);
            assert_eq!(String::from_iter(texts), message);
            assert_eq!(found.failure.map(|failure| failure.kind), failure);
        }

        let clock = load(format!(
            "{PRELUDE}now := time.now_ns()\nviolation[say(now)] {{ true }}"
        ));
        assert!(constraint.any_needs().is_volatile && clock.any_needs().is_volatile);
        for _ in 0..2 {
            assert_eq!(assess(&clock, &crate::pod()).work.evaluations, 1);
        }
    });
}

#[test]
fn what_only_a_webhook_has_is_pointed_out() {
    let rego = "is_update(r) { r.operation == \"UPDATE\" }\nviolation[{\"msg\": \"m\"}] { is_update(input.review) }";
    assert_eq!(load(rego).admission_only_reads(), ["operation"]);
    let both = load(cel("request.userInfo.username + oldObject.kind"));
    assert_eq!(both.admission_only_reads(), ["userInfo", "oldObject"]);
    assert!(load(cel("object.kind")).admission_only_reads().is_empty());
}

#[test]
fn the_namespace_counts_as_read_however_a_policy_comes_to_it() {
    let reads = |value: &str| {
        load(format!("{PRELUDE}violation[say({value})] {{ true }}"))
            .any_needs()
            .namespace
            .is_some()
    };
    assert!(reads("input.review") && reads("input.review[o.spec.pointer]"));
    assert!(!reads("input.review.namespace"));
}
