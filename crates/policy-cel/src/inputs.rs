//! What expressions can read: the object under review, and the constraint or the parameter.

use std::cell::OnceCell;

use bumpalo::{Bump, collections::Vec as ArenaVec};
use policy_reads::Node;
use serde_json::{Map, Value as Json, json};

use crate::lookup::Objects;
use crate::value::Value;

/// One object under review.
pub struct Review<'a> {
    source: Source<'a>,
    pub(crate) namespace_object: &'a Json,
    /// Such as `CREATE`, or empty.
    pub operation: &'a str,
    /// The parameter object of a ValidatingAdmissionPolicy, or null.
    pub params: &'a Json,
    /// What Kyverno's lookups find. Without it they find nothing.
    pub objects: Option<&'a dyn Objects>,
    request: OnceCell<Json>,
    /// Whether errors must not quote the object. It is set for a request about a Secret.
    pub is_secret: bool,
}

enum Source<'a> {
    Request(&'a Json),
    Audit(Node<'a>, &'a dyn Fn() -> Json),
}

impl<'a> Review<'a> {
    /// Borrows an admission request, which may also hold a `namespaceObject`.
    pub fn new(review: &'a Json) -> Self {
        let operation = review["operation"]
            .as_str()
            .filter(|name| matches!(*name, "CREATE" | "UPDATE" | "DELETE" | "CONNECT"));
        Self {
            source: Source::Request(review),
            namespace_object: &review["namespaceObject"],
            operation: operation.unwrap_or(""),
            params: &Json::Null,
            objects: None,
            is_secret: ["object", "oldObject"]
                .iter()
                .any(|key| review[key]["kind"] == "Secret"),
            request: OnceCell::new(),
        }
    }

    /// A stored object. `request` makes the rest of its review, which few templates read.
    pub fn of_audit(
        object: Node<'a>,
        namespace: Option<&'a Json>,
        request: &'a dyn Fn() -> Json,
    ) -> Self {
        Self {
            source: Source::Audit(object, request),
            namespace_object: namespace.unwrap_or(&Json::Null),
            operation: "",
            params: &Json::Null,
            objects: None,
            is_secret: false,
            request: OnceCell::new(),
        }
    }

    /// `object`, `oldObject` and `variables.anyObject`.
    pub(crate) fn objects(&self, arena: &'a Bump) -> [Value<'a>; 3] {
        let (object, old) = match &self.source {
            Source::Request(review) => ((&review["object"]).into(), (&review["oldObject"]).into()),
            Source::Audit(object, _) => (convert(object.clone(), arena), Value::Null),
        };
        match self.operation {
            "DELETE" => [Value::Null, old, old],
            _ => [object, old, object],
        }
    }

    pub(crate) fn request(&self) -> &Json {
        self.request.get_or_init(|| match &self.source {
            Source::Request(review) => request(review, self.operation),
            Source::Audit(_, review) => request(&review(), self.operation),
        })
    }
}

fn convert<'a>(node: Node<'a>, arena: &'a Bump) -> Value<'a> {
    match node {
        Node::Null => Value::Null,
        Node::Bool(truth) => Value::Bool(truth),
        Node::Number(number) => Value::from_number(&number),
        Node::String(text) => Value::Str(text),
        Node::Array(items) => {
            let items = items.map(|item| convert(item, arena));
            Value::List(ArenaVec::from_iter_in(items, arena).into_bump_slice())
        }
        Node::Object(fields) => {
            let entries = fields.map(|(key, field)| (Value::Str(key), convert(field, arena)));
            let mut entries = ArenaVec::from_iter_in(entries, arena);
            // Of two equal keys the later counts.
            entries.reverse();
            entries.sort_by_key(|(key, _)| key.str().ok());
            entries.dedup_by_key(|(key, _)| key.str().ok());
            Value::Map(entries.into_bump_slice())
        }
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
    /// For a policy that is no template.
    pub const NONE: &Self = &Self {
        constraint: Json::Null,
        parameters: Json::Null,
    };

    /// The key under which a read-set's inventory has what is read of [`Review::params`].
    pub const KEY: &str = "params";

    /// Takes the whole constraint, with its defaults applied.
    pub fn new(constraint: &Json) -> Self {
        Self {
            constraint: constraint.clone(),
            parameters: constraint["spec"]["parameters"].clone(),
        }
    }
}
