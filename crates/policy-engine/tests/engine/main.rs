//! Templates, constraints and matching, through the crate's public API.

mod constraints;
mod joins;
mod matching;
mod read_sets;
mod templates;

use std::sync::Arc;

use policy_engine::{
    Constraint, EnforcementPoint, Inventory, LoadError, Options, Review, Reviewer, Template,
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

fn messages(constraint: Constraint, review: &Review) -> Vec<String> {
    let verdicts = Reviewer::new(&[constraint], &Inventory::default()).review(0, &review.prepare());
    verdicts
        .into_iter()
        .flat_map(|verdict| verdict.violations)
        .map(|violation| violation.message)
        .collect()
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
    let thread = std::thread::Builder::new().stack_size(policy_engine::STACK_SIZE);
    let ended = thread.spawn(test).unwrap().join();
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Callers guard evaluations with `catch_unwind`, so losing these traits would break their builds.
const _: () = {
    const fn unwinds<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    unwinds::<(Options, Template, Constraint, Inventory, Review)>();
};
