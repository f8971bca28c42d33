//! What a policy is shown: Rego's `input.review`.

use serde_json::{Value, json};

use crate::{LoadError, ObjectRef, identity::text};

/// An object, or an admission request, ready to be evaluated.
#[derive(Debug, Clone)]
pub struct Review {
    json: Value,
    is_generated: bool,
}

impl Review {
    fn new(json: Value) -> Self {
        Self {
            json,
            is_generated: false,
        }
    }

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
        Self::new(review)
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
        let review = Self::new(review);
        if review.objects().next().is_none() {
            return Err(LoadError::invalid(
                "request",
                "it has neither `object` nor `oldObject`",
            ));
        }
        Ok(review)
    }

    /// Supplies the Namespace that the object is in, for `namespaceSelector` and `namespaceObject`.
    pub fn in_namespace(mut self, namespace: Value) -> Self {
        self.json["namespaceObject"] = namespace;
        self
    }

    /// Marks the object as made by an ExpansionTemplate, for `match.source`.
    pub fn generated(mut self) -> Self {
        self.is_generated = true;
        self
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.is_generated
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

    pub(crate) fn namespace_object(&self) -> Option<&Value> {
        self.json.get("namespaceObject")
    }

    /// What Rego sees as `input.review`.
    pub fn as_json(&self) -> &Value {
        &self.json
    }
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
