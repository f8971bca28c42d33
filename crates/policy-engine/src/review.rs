//! What a policy is shown: Rego's `input.review`.

use std::sync::LazyLock;

use policy_rego::Document;
use serde_json::{Value, json};

use crate::{
    error::LoadError,
    identity::{Gvk, Names, ObjectRef, text},
};

/// An object, or an admission request, ready to be evaluated.
#[derive(Debug, Clone)]
pub struct Review {
    json: Value,
}

impl Review {
    /// The review that an audit makes of an object, which must have its `apiVersion` and `kind`.
    pub fn of_object(object: Value) -> Self {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = ObjectRef::of(&object);
        let mut review = empty_request();
        review["kind"] = json!(gvk);
        review["object"] = object;
        for (key, value) in [("name", name), ("namespace", namespace)] {
            if !value.is_empty() {
                review[key] = value.into();
            }
        }
        Self { json: review }
    }

    /// Whether this is the kind AdmissionReview.
    pub fn is_admission(gvk: &Gvk) -> bool {
        gvk.group == "admission.k8s.io" && gvk.kind == "AdmissionReview"
    }

    /// The review that a webhook would make of an AdmissionReview.
    pub fn of_admission(admission_review: &Value) -> Result<Self, LoadError> {
        let request = admission_review["request"]
            .as_object()
            .ok_or_else(|| LoadError::invalid("request", "it must be an object"))?;
        let mut review = empty_request();
        for (key, value) in request.iter().filter(|(_, value)| !value.is_null()) {
            match (&mut review[key], value) {
                (Value::Object(defaults), Value::Object(given)) => defaults.extend(given.clone()),
                (slot, _) => *slot = value.clone(),
            }
        }
        if review["operation"] == "DELETE" {
            if !review["oldObject"].is_object() {
                return Err(LoadError::invalid(
                    "request.oldObject",
                    "required for the operation DELETE",
                ));
            }
            review["object"] = review["oldObject"].clone();
        }
        let review = Self { json: review };
        if review.objects().next().is_none() {
            return Err(LoadError::invalid(
                "request",
                "it has neither `object` nor `oldObject`",
            ));
        }
        Ok(review)
    }

    /// Supplies the Namespace that the object is in, as `namespaceObject`.
    pub fn in_namespace(mut self, namespace: Option<&Value>) -> Self {
        if let Some(namespace) = namespace {
            self.json["namespaceObject"] = namespace.clone();
        }
        self
    }

    /// The name of the namespace that the review is about, or `""`.
    pub fn namespace(&self) -> &str {
        text(&self.json["namespace"])
    }

    /// The object under review.
    pub fn object(&self) -> &Value {
        self.objects().next().unwrap_or(&Value::Null)
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Value> {
        [&self.json["object"], &self.json["oldObject"]]
            .into_iter()
            .filter(|object| object.is_object())
    }

    /// What Rego sees as `input.review`.
    pub fn as_json(&self) -> &Value {
        &self.json
    }
}

/// [`Review::of_object`] in Rego's own values. `stand_in` takes the place of the object's name.
pub(crate) fn rego_review(
    mut object: Document,
    names: &Names,
    stand_in: Option<&str>,
    namespace: Option<&Value>,
) -> Document {
    static EMPTY: LazyLock<Document> = LazyLock::new(|| Document::from_json(&empty_request()));
    let string = |text: &str| Document::from_json(&text.into());
    if let Some(name) = stand_in {
        object.set(&["metadata", "name"], string(name));
    }
    let gvk = &names.gvk;
    let kind = [
        ("group", &gvk.group),
        ("version", &gvk.version),
        ("kind", &gvk.kind),
    ];
    let mut review = EMPTY.clone();
    review.set(
        &["kind"],
        Document::object(kind.map(|(key, text)| (key, string(text)))),
    );
    review.set(&["object"], object);
    for (key, text) in [
        ("name", stand_in.unwrap_or(&names.name)),
        ("namespace", &names.namespace),
    ] {
        if !text.is_empty() {
            review.set(&[key], string(text));
        }
    }
    if let Some(namespace) = namespace {
        review.set(&["namespaceObject"], Document::from_json(namespace));
    }
    review
}

fn empty_request() -> Value {
    json!({
        "uid": "",
        "kind": {"group": "", "version": "", "kind": ""},
        "resource": {"group": "", "version": "", "resource": ""},
        "operation": "",
        "userInfo": {},
        "object": null,
        "oldObject": null,
        "options": null,
    })
}
