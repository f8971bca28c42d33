//! What expressions can read: the object under review and the constraint.

use std::cell::OnceCell;

use serde_json::{Map, Value as Json, json};

/// One object under review. Build it once and share it among all templates.
#[derive(Debug)]
pub struct Review<'a> {
    review: &'a Json,
    pub(crate) object: &'a Json,
    pub(crate) old_object: &'a Json,
    pub(crate) any_object: &'a Json,
    pub(crate) namespace_object: &'a Json,
    pub(crate) operation: &'a str,
    request: OnceCell<Json>,
}

impl<'a> Review<'a> {
    /// Borrows an admission request, which may also hold a `namespaceObject`.
    pub fn new(review: &'a Json) -> Self {
        let (object, old_object) = (&review["object"], &review["oldObject"]);
        let operation = review["operation"]
            .as_str()
            .filter(|name| matches!(*name, "CREATE" | "UPDATE" | "DELETE" | "CONNECT"))
            .unwrap_or("");
        let deleted = operation == "DELETE";
        Self {
            review,
            object: if deleted { &Json::Null } else { object },
            old_object,
            any_object: if deleted { old_object } else { object },
            namespace_object: &review["namespaceObject"],
            operation,
            request: OnceCell::new(),
        }
    }

    pub(crate) fn request(&self) -> &Json {
        self.request
            .get_or_init(|| request(self.review, self.operation))
    }
}

/// Kubernetes rebuilds the request for CEL: it has no UID and no objects, and was never converted.
fn request(review: &Json, operation: &str) -> Json {
    let strings = |from: &Json, keys: [&str; 3]| -> Json {
        let field = |key: &str| (key.to_owned(), from[key].as_str().unwrap_or("").into());
        Json::Object(keys.into_iter().map(field).collect())
    };
    let kind = strings(&review["kind"], ["group", "version", "kind"]);
    let resource = strings(&review["resource"], ["group", "version", "resource"]);
    let user = ["username", "uid", "groups", "extra"].map(|key| (key, &review["userInfo"][key]));

    let mut request = non_empty([
        ("name", &review["name"]),
        ("namespace", &review["namespace"]),
        ("subResource", &review["subResource"]),
        ("requestSubResource", &review["subResource"]),
    ]);
    let always = [
        ("uid", json!("")),
        ("requestKind", kind.clone()),
        ("kind", kind),
        ("requestResource", resource.clone()),
        ("resource", resource),
        ("operation", json!(operation)),
        ("userInfo", Json::Object(non_empty(user))),
        ("object", Json::Null),
        ("oldObject", Json::Null),
        ("dryRun", json!(review["dryRun"] == true)),
        ("options", review["options"].clone()),
    ];
    request.extend(always.map(|(key, value)| (key.to_owned(), value)));
    Json::Object(request)
}

fn non_empty(fields: [(&str, &Json); 4]) -> Map<String, Json> {
    let present = |(_, value): &(&str, &Json)| match value {
        Json::Null => false,
        Json::String(text) => !text.is_empty(),
        Json::Array(items) => !items.is_empty(),
        Json::Object(map) => !map.is_empty(),
        Json::Bool(_) | Json::Number(_) => true,
    };
    let owned = |(key, value): (&str, &Json)| (key.to_owned(), value.clone());
    fields.into_iter().filter(present).map(owned).collect()
}

/// A constraint, as its template's expressions see it.
#[derive(Clone, Debug)]
pub struct Params {
    pub(crate) constraint: Json,
    pub(crate) parameters: Json,
}

impl Params {
    /// Takes the whole constraint, with its defaults applied.
    pub fn new(constraint: &Json) -> Self {
        Self {
            constraint: constraint.clone(),
            parameters: constraint["spec"]["parameters"].clone(),
        }
    }
}
