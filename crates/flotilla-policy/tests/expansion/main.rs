//! ExpansionTemplates and mutators, through the crate's public API.

mod mutators;
mod templates;

use flotilla_policy::gatekeeper::expansion::{
    Expander, Expansion, ExpansionTemplate, Lookup, Mutator,
};
use serde_json::{Value, json};

fn template(name: &str, parent: &str, child: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {
        "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": [parent]}],
        "templateSource": "spec.template",
        "generatedGVK": {"version": "v1", "kind": child},
    }})
}

fn parent(kind: &str, source: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "Web", "namespace": "shop"}, "spec": {"template": source}})
}

fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path
        .split('.')
        .fold(&mut object, |object, key| &mut object[key]) = value;
    object
}

/// Also the ids of what is disabled.
fn expander(templates: &[Value], mutators: &[Value]) -> (Expander, Vec<String>) {
    let (expander, disabled) = Expander::new(
        templates
            .iter()
            .map(|template| ExpansionTemplate::load(template).unwrap())
            .collect(),
        mutators
            .iter()
            .map(|mutator| Mutator::load(mutator).unwrap())
            .collect(),
    );
    (
        expander,
        disabled.into_iter().map(|disabled| disabled.id).collect(),
    )
}

fn expand_pod(mutators: &[Value], pod: Value, providers: &dyn Lookup) -> Expansion {
    let (expander, _) = expander(&[template("pods", "Parent", "Pod")], mutators);
    expander.expand(&parent("Parent", pod), None, providers)
}
