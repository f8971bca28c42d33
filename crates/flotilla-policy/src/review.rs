//! What a policy is shown: Rego's `input.review`.

use policy_reads::Selection;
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

    pub(crate) fn into_json(self) -> Value {
        self.json
    }

    /// What Rego sees as `input.review`.
    pub fn as_json(&self) -> &Value {
        &self.json
    }
}

/// The parts of an audit's review that one policy reads. Making the others would take longer than
/// most policies run.
pub(crate) struct ReviewShape {
    pub object: Selection,
    /// The fields that are the same for every object.
    fixed: Document,
    has_kind: bool,
    has_name: bool,
    has_namespace: bool,
}

impl ReviewShape {
    pub fn new(read: &Selection) -> Self {
        let mut fixed = empty_request();
        if let Value::Object(fields) = &mut fixed {
            fields.retain(|key, _| key != "object" && read.field(key).is_some());
        }
        Self {
            object: read.field("object").cloned().unwrap_or_default(),
            fixed: Document::from_json(&fixed),
            has_kind: read.field("kind").is_some(),
            has_name: read.field("name").is_some(),
            has_namespace: read.field("namespace").is_some(),
        }
    }

    /// [`Review::of_object`] in Rego's own values. `stand_in` takes the place of the object's name.
    pub fn for_rego(
        &self,
        object: Document,
        names: &Names,
        stand_in: Option<&str>,
        namespace: Option<&Value>,
    ) -> Document {
        let mut review = self.fixed.clone();
        review.set(&["object"], object);
        if self.has_kind {
            let gvk = &names.gvk;
            let kind = [
                ("version", &gvk.version),
                ("kind", &gvk.kind),
                ("group", &gvk.group),
            ];
            let kind = kind.map(|(key, text)| (key, Document::string(text)));
            review.set(&["kind"], Document::object(kind));
        }
        for (key, is_read, text) in [
            ("name", self.has_name, stand_in.unwrap_or(&names.name)),
            ("namespace", self.has_namespace, &names.namespace),
        ] {
            if is_read && !text.is_empty() {
                review.set(&[key], Document::string(text));
            }
        }
        if let Some(namespace) = namespace {
            review.set(&["namespaceObject"], Document::from_json(namespace));
        }
        review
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
