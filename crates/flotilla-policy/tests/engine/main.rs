//! Templates, constraints and matching, through the crate's public API.

mod admission;
mod constraints;
mod errors;
mod exceptions;
mod joins;
mod matching;
mod passes;
mod random_cel;
mod read_sets;
mod templates;

use std::sync::Arc;

use flotilla_policy::{
    Gvk, Inventory, LoadError, Namespace, ObjectRef, Policy, Projection, Reads, Subject, Verdict,
    gatekeeper::{Constraint, EnforcementPoint, Options, Template},
};
use serde_json::{Value, json};

const ECHO_PARAMETERS: &str =
    "package x\nviolation[{\"msg\": json.marshal(input.parameters)}] { true }";

fn template_document(target: Value, validation: Value) -> Value {
    let mut document = json!({
        "apiVersion": "templates.gatekeeper.sh/v1",
        "kind": "ConstraintTemplate",
        "metadata": {"name": "probe"},
        "spec": {"crd": {"spec": {"names": {"kind": "Probe"}, "validation": validation}}, "targets": [target]},
    });
    document["spec"]["targets"][0]["target"] = json!("admission.k8s.gatekeeper.sh");
    document
}

fn rego_template(rego: &str, validation: Value) -> Template {
    Template::load(
        &template_document(json!({"rego": rego}), validation),
        &Options::default(),
    )
    .unwrap()
}

fn constraint(
    template: Template,
    spec: Value,
    point: EnforcementPoint,
) -> Result<Constraint, LoadError> {
    let document = json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Probe", "metadata": {"name": "c"}, "spec": spec});
    Constraint::load(&document, Arc::new(template), point)
}

fn pod() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-1", "generateName": "gen-", "namespace": "shop", "labels": {"app": "web"}}})
}

fn evaluate(
    constraint: &Constraint,
    object: &Value,
    namespace: Option<Value>,
    inventory: &Inventory,
) -> Option<Verdict> {
    let projection = Projection::of(object, &constraint.any_needs().object);
    let namespace = namespace.map_or(Namespace::Absent, |it| Namespace::Known(it.into()));
    constraint.evaluate(&Subject::new(&projection, namespace), inventory)
}

/// The verdicts on objects that come one after another, as those of a list do.
fn evaluate_list(constraint: &Constraint, objects: &[(Value, Option<Value>)]) -> Vec<Verdict> {
    let mut subjects: Vec<Subject> = Vec::new();
    for (object, namespace) in objects {
        let needs = constraint.needs(&Gvk::of(object), None).unwrap();
        let namespace = namespace.as_ref().zip(needs.namespace);
        let namespace = namespace.map(|(it, reads)| Projection::of(it, &reads).to_json());
        let namespace = namespace.map_or(Namespace::Absent, |it| Namespace::Known(it.into()));
        let subject = Subject::new(&Projection::of(object, &needs.object), namespace);
        subjects.push(match subjects.last() {
            Some(previous) => subject.after(previous),
            None => subject,
        });
    }
    let evaluate = |subject| constraint.evaluate(subject, &Inventory::default()).unwrap();
    subjects.iter().map(evaluate).collect()
}

fn messages(constraint: Constraint, object: &Value, namespace: Option<Value>) -> Vec<String> {
    let verdict =
        evaluate(&constraint, object, namespace, &Inventory::default()).unwrap_or_default();
    verdict
        .messages
        .iter()
        .map(|message| message.text.clone())
        .collect()
}

fn insert(inventory: &mut Inventory, object: &Value) {
    inventory.put(
        &ObjectRef::of(object),
        Some(Projection::of(object, &Reads::whole())),
    );
}

fn plain() -> Options {
    Options {
        plain: true,
        ..Options::default()
    }
}

/// A constraint of Rego rules, or of CEL where `code` is a `K8sNativeValidation` source.
fn constraint_of(code: impl Into<Value>, parameters: Value, options: &Options) -> Constraint {
    let code = code.into();
    let target = match code.as_str() {
        Some(rules) => json!({"rego": format!("package x\nimport future.keywords\n{rules}")}),
        None => json!({"code": [{"engine": "K8sNativeValidation", "source": code}]}),
    };
    let document = template_document(target, json!({"legacySchema": true}));
    let template = Template::load(&document, options).unwrap_or_else(|e| panic!("{e}\n{code}"));
    assert_eq!(template.broken_expressions(), [""; 0]);
    let spec = json!({"parameters": parameters});
    constraint(template, spec, EnforcementPoint::Audit).unwrap()
}

fn on_large_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(flotilla_policy::STACK_SIZE);
    let ended = thread.spawn(test).unwrap().join();
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}
